"""HTTP transport. requests is imported only when an `HttpBackend` is constructed."""

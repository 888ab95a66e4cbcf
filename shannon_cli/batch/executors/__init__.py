"""The worker threads that run jobs, and the state that they share."""

"""The application: the public `Client`, and the lifecycle of each kind of run."""

"""Settings, their sources, and the targets and credentials that they select."""

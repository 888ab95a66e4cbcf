"""Generates man pages and shell completions from the command and exit status definitions."""

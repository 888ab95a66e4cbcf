"""Writes events and results to stdout, stderr and files."""

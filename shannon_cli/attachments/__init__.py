"""Converts files to the text and images that are sent to a model."""

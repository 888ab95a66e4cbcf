"""The input and output formats of a batch, one in each module."""

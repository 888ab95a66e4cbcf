"""Measurements of a batch: accuracy, the packing audit and the cost estimate."""

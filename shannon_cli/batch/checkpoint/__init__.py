"""The results file of a batch: its index, its writer and the resume policy."""

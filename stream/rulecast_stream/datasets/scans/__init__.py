"""Splitting a dataset into parts, and running jobs over them in one scan."""

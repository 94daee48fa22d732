"""Generating a SQL expression for the columns of a dataset."""

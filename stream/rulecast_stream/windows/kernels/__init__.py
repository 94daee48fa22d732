"""Numba code for aggregation."""

"""Numba code for profiles."""

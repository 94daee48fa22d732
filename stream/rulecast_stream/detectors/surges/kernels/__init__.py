"""Numba code that counts and judges slices."""

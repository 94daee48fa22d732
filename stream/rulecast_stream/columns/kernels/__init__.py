"""The Numba kernels of the JSON scanner and of `Columns`."""

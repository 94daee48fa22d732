"""The Numba kernels of the evaluator."""

"""The Numba kernels that turn scanned cells into the buffers of Arrow arrays."""

"""How kernels are compiled and cached. Only this package imports Numba and LLVM."""

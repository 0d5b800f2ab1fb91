"""Numba kernels, running moments and the solver. Arrays only."""

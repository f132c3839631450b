"""Numba kernels and their drivers: arrays in, arrays out."""

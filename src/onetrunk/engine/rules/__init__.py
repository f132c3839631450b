"""Kernels of C4.5rules."""

"""Kernels of TClass."""

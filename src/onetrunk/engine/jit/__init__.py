"""Compiler options and low-level primitives for kernels."""

"""Inference kernels."""

"""Kernels that fit models to histograms of gradients over binned features."""

"""Fitting algorithms as functions, independent of the estimator classes."""

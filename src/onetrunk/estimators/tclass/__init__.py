"""TClass, a classifier of time series."""

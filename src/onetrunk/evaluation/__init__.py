"""Out-of-fold predictions and metrics."""

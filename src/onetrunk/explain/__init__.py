"""Feature contributions and reasons for predictions."""

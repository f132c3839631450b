"""Fitted models: flat arrays, the views that people read, and the model file."""

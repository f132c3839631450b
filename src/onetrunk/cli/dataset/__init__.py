"""Prepare files for training, evaluation and prediction."""

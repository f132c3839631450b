"""Grow gradient-boosted trees on binned features, and predict with them."""

"""Fit gradient-boosted trees around a scorecard."""

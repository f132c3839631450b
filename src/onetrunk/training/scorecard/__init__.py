"""Fit a trunk scorecard: smooth effects, a search for interactions, then steps."""

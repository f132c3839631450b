"""Exact path-dependent Shapley values of trees."""

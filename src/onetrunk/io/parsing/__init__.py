"""Infer column types from text, and parse the values."""

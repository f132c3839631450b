"""Render a fitted model as text or SVG."""

"""Export a model as a standalone Python module."""

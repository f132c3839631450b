"""Export a fitted model to other languages and formats."""

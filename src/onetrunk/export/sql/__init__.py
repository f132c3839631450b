"""Export a model as a SQL query."""

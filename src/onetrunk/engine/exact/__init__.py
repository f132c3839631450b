"""Row partitioning, sorting and builder state that the sort-based tree builders share."""

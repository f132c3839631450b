"""Build and prune entropy trees."""

"""Choose splits by a vote of resamples."""

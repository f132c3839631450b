"""Read files into data frames, and write tables."""

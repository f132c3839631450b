"""In-memory input, encoded as arrays and a `Schema`."""

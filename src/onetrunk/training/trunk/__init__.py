"""Build a trunk and its crowns."""

"""Build regression and multi-output trees."""

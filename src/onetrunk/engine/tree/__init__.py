"""The node format that all tree builders write."""

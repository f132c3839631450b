"""The scorecard: an additive model whose printed lines are the whole model."""

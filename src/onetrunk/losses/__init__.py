"""Link functions, and the losses that gradient-based estimators minimize."""

"""The effect of a cause on an outcome."""

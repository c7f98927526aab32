"""The compiled search over node orders."""

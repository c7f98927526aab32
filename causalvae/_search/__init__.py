"""Search over node orders on one Gram matrix."""

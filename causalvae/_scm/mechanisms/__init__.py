"""Each variable as a function of its parents and its noise."""

"""Wide blocks as nodes: a trained code for each, and a graph that allows for the noise in those codes."""

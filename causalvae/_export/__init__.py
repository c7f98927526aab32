"""A result as files: edge lists, graph formats and drawings."""

"""Whether the data contradict a model or a graph."""

"""What the user already knows about the graph."""

"""Graph algorithms on boolean adjacency matrices; row → column is cause → effect."""

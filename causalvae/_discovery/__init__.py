"""The learners: from a table to a graph."""

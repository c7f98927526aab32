"""Small bundled tables and reference graphs."""

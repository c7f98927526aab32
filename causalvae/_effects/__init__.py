"""What changes if a column is set by hand."""

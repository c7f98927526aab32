"""The graph type, knowledge, and every graph algorithm. In a matrix, row → column is cause → effect."""

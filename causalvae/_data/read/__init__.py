"""From files and DataFrames to cells that have no type yet."""

"""Reading, typing and cleaning a table, and how its rows belong together."""

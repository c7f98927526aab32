"""Each piece of statistics once. Arrays are rows × columns, and nothing here knows of tables or graphs."""

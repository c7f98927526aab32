"""Statistics that know nothing of tables or graphs. Each piece exists once, here."""

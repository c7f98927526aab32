"""Reading, typing and checking the user's table."""

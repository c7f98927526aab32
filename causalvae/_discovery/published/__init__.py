"""Published methods, as their papers give them."""

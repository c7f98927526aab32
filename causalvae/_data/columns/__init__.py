"""What each column holds, and how columns repeat one another."""

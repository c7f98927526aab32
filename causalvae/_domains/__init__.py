"""What differs between domains: readings, noise and slopes."""

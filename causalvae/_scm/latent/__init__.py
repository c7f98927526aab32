"""What no row shows: hidden causes, noise in readings, and gaps."""

"""Which way each link points, and how sure that is."""

"""Rows that lie in time or belong to subjects."""

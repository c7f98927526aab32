"""Graphs as files and drawings."""

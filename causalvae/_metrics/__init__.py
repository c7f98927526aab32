"""Comparing an estimated graph with a true one."""

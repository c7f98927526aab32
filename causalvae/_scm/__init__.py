"""Mechanisms, the local score, and the fitted model with its checks."""

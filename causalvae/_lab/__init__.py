"""Metrics, the simulator and the benchmark."""

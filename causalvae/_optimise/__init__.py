"""Optimisation under the acyclicity constraint, shared by every learner."""

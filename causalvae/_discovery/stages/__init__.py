"""The stages of the default learner."""

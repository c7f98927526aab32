"""The default learner: start, train, settle, orient."""

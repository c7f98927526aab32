"""What every learner takes and returns."""

"""Estimators: functions of rows, or of what a saved result keeps of them, that give an `Estimate`."""

"""The search for hidden causes and noisy readings."""

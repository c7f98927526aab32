"""One node given its parents: fitting, scoring and decoding."""

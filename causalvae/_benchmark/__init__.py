"""Methods × cases × seeds."""

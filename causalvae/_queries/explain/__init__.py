"""Why a column changed."""

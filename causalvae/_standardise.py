"""Columns with mean 0 and spread 1. A constant column becomes zeros."""

import numpy as np


def standardised(values: np.ndarray) -> np.ndarray:
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)

"""Tests of many estimates, and corrections for having made many tests."""

import numpy as np
from scipy.special import chdtrc, log_ndtr, ndtri, ndtri_exp, stdtr


def bonferroni(p: np.ndarray | float, tests: np.ndarray | float) -> np.ndarray:
    return np.minimum(p * np.maximum(tests, 1), 1)


def critical_z(false_alarms: float, tests: float) -> float:
    """The size of z that any of so many two-sided tests passes with at most this chance."""
    return float(-ndtri(false_alarms / 2 / max(tests, 1)))


def corrected_z(z: float, tests: float) -> float:
    """Bonferroni's correction on the scale of z, where it stays exact far beyond the smallest p-value."""
    return float(-ndtri_exp(min(log_ndtr(-abs(z)) + np.log(max(tests, 1)), np.log(0.5)))) + 0.0


def equality_test(values: np.ndarray, errors: np.ndarray, freedoms: np.ndarray) -> float:
    """The p-value that independent estimates are of one value.

    It is Cochran's Q, with each t taken to its z first, since a small group's error is itself uncertain.
    """
    errors = errors + 1e-100
    common = np.average(values, weights=(errors.min() / errors) ** 2)
    z = ndtri(stdtr(np.minimum(freedoms, 1e9), -np.abs(values - common) / errors))
    return float(chdtrc(len(values) - 1, z @ z))

import pytest

import causalvae as cv


@pytest.fixture(scope="session")
def fitted():
    """Fits a graph that is written as "a>b b>c"."""

    def fit(table, edges, **options):
        return cv.fit(table, [tuple(edge.split(">")) for edge in edges.split()], mechanism="linear", **options)

    return fit

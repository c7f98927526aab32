import numpy as np
import pytest


@pytest.fixture
def seed():
    return 0


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


@pytest.fixture(scope="session")
def arrows():
    """A result's edges as "a->b", or as "a--b" in the order of the names where the direction is open."""

    def of(result):
        edges = result.edges[["source", "target", "oriented_by"]].to_numpy()
        return {"--".join(sorted([a, b])) if by == "none" else f"{a}->{b}" for a, b, by in edges}

    return of


@pytest.fixture(scope="session")
def links():
    """The pairs in a table of edges, each as its two names in order."""
    return lambda edges: {"".join(sorted(pair)) for pair in zip(edges.source, edges.target, strict=True)}

import pytest

from causalvae._discovery.published import dag_gnn_2019, notears_mlp


@pytest.fixture(autouse=True)
def short_solves(monkeypatch):
    """These tables are tiny, and need a fraction of the steps."""
    for method in (dag_gnn_2019, notears_mlp):
        monkeypatch.setattr(method, "STEPS", 60)

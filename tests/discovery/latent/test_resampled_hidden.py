"""Each resample has hidden causes of its own, in any number and order."""

from itertools import cycle

import numpy as np
import pandas as pd

import causalvae as cv
from causalvae._data.table import Column, graph_nodes
from causalvae._discovery.methods import Learner
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._run import run
from causalvae._scm.record import Fit, Training
from causalvae._settings import Settings

WHOLE = {"h1": "abc", "h2": "de"}
RESAMPLES = [{"h1": "de", "h2": "abc"}, {"h1": "ab", "h2": "cf", "h3": "de"}, {}, {"h1": "abcd"}]


def test_stability_follows_what_a_cause_acts_on_and_not_its_name(monkeypatch, tmp_path):
    found = cycle([WHOLE, *RESAMPLES])

    def fit(self, table, constraints, monitor):
        causes = next(found)
        added = tuple(Column(name, added="hidden") for name in causes)
        edges = [Edge("a", "f"), *(Edge(name, column) for name, columns in causes.items() for column in columns)]
        # An open edge may be written either way.
        edges = [
            Edge("e", e.source, oriented_by="none") if e.target == "e" and causes is not WHOLE else e for e in edges
        ]
        return Fit(CausalGraph(graph_nodes(table.columns + added), tuple(edges)), Training("not needed"), added=added)

    monkeypatch.setattr(Learner, "fit", fit)
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 6)), columns=list("abcdef"))
    run(data, Settings(bootstrap=4, jobs=1, min_stability=0), with_summaries=False).save(tmp_path / "r.json")
    result = cv.load(tmp_path / "r.json")
    assert result.hidden.set_index("column").stability.to_dict() == {"a": 0.75, "b": 0.75, "c": 0.5, "d": 0.5, "e": 0.5}
    for a, b in ("ab", "bc", "cf", "de", "ad", "ae"):
        together = [any(a in columns and b in columns for columns in causes.values()) for causes in RESAMPLES]
        assert result.hidden_shares.loc[a, b] == result.hidden_shares.loc[b, a] == np.mean(together)
    assert result.direction_shares.shape == (6, 6) and result.edges.stability.tolist() == [1]
    assert "shares a hidden cause in 58% of resamples" in repr(result)
    assert result.narrow(min_stability=0.6).hidden.column.tolist() == ["a", "b"]
    result.save(tmp_path / "r.html")

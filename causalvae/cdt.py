"""Each learner as a `GraphModel` of the Causal Discovery Toolbox.

    from causalvae.cdt import DagGnn
    graph = DagGnn(seed=1).predict(df)  # a networkx.DiGraph

This is the only module that imports cdt, which takes seconds.
"""

import os
import re
import warnings
from itertools import permutations
from typing import Any, ClassVar

import networkx as nx
import pandas as pd

from causalvae._errors import InputError
from causalvae._learn import learn
from causalvae._result import Result
from causalvae._settings import Settings

__all__ = ["DagGnn", "DagGnn2019", "Notears", "NotearsMlp"]

_DEVICE_NUMBERS = re.compile(r"(?:(?:0|-?[1-9][0-9]*)(?:,|\Z))+")


def _import_graph_model() -> Any:
    """Importing cdt replaces the warning format, and evaluates CUDA_VISIBLE_DEVICES as Python."""
    warning_format, visible = warnings.formatwarning, os.environ.get("CUDA_VISIBLE_DEVICES")
    unreadable = visible is not None and not _DEVICE_NUMBERS.fullmatch(visible)
    if unreadable:  # empty, or UUIDs: cdt only counts them, and starts no GPU while it is imported
        os.environ["CUDA_VISIBLE_DEVICES"] = str(list(range(len(re.findall("(?:^|,) *(?:GPU|MIG)-", visible or "")))))
    try:
        with warnings.catch_warnings(action="ignore"):
            from cdt.causality.graph.model import GraphModel
    finally:
        warnings.formatwarning = warning_format
        if visible is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = visible
    return GraphModel


_GraphModel: Any = _import_graph_model()


class _Adapter(_GraphModel):
    """Takes the keyword options of `causalvae.learn`. After `predict`, `result_` holds the whole result."""

    _method: ClassVar[str]
    result_: Result

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = options

    def create_graph_from_data(self, data: pd.DataFrame, **options: Any) -> nx.DiGraph:
        """The learned DAG, on the table's own column labels and in their order. A left-out column is unlinked."""
        self.result_ = learn(data, method=self._method, **self.options | options)
        graph = self.result_.to_networkx()
        # cdt's precision_recall reads `weight` as confidence, so the signed slope goes by another name.
        for _, _, attributes in graph.edges(data=True):
            attributes["slope"] = attributes.pop("weight", float("nan"))
        labels = {str(column): column for column in getattr(data, "columns", ())}
        node_of = {column.name: column.node for column in self.result_._view.record.columns}
        whole = nx.DiGraph()
        whole.add_nodes_from(node_of.get(name, name) for name in labels)
        whole.update(graph)
        return nx.relabel_nodes(whole, labels)

    def orient_undirected_graph(self, data: pd.DataFrame, umg: nx.Graph, **options: Any) -> nx.DiGraph:
        """Learn among the skeleton's links only. A link that the data do not support is left out."""
        if strangers := [node for node in umg if node not in data.columns]:
            raise InputError(f"The graph has a node {strangers[0]!r} that is not a column of the table. Rename it.")
        unlinked = [(a, b) for a, b in permutations(data.columns, 2) if not umg.has_edge(a, b)]
        forbidden = Settings(forbid=(self.options | options).get("forbid", ())).forbid
        return self.create_graph_from_data(data, **options | {"forbid": [*forbidden, *unlinked]})

    def orient_directed_graph(self, data: pd.DataFrame, dag: nx.DiGraph, **options: Any) -> nx.DiGraph:
        """Direct the graph's links anew."""
        return self.orient_undirected_graph(data, dag.to_undirected(), **options)


class DagGnn(_Adapter):
    """The default learner."""

    _method = "dag-gnn"


class DagGnn2019(_Adapter):
    """DAG-GNN as published."""

    _method = "dag-gnn-2019"


class Notears(_Adapter):
    """Linear NOTEARS."""

    _method = "notears"


class NotearsMlp(_Adapter):
    """NOTEARS with one small network a node."""

    _method = "notears-mlp"

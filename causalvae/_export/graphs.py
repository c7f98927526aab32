"""The graph for networkx, and as GraphML."""

import io
import math

import networkx as nx

from causalvae._export.graphviz import printable
from causalvae._result.nodes import describe_nodes
from causalvae._result.view import View


def to_networkx(view: View) -> nx.DiGraph:
    graph = nx.DiGraph()
    for node in describe_nodes(view):
        graph.add_node(node.name, type=node.type, **({"modality": node.modality} if node.modality else {}))
    for edge in view.edges:
        attributes = {column: getattr(edge, column) for column in view.edge_columns[2:]}
        graph.add_edge(edge.source, edge.target, **attributes | ({"weight": math.nan} if edge.weight is None else {}))
    return graph


def to_graphml(view: View) -> bytes:
    graph = nx.relabel_nodes(to_networkx(view), printable)
    for _, attributes in graph.nodes(data=True):
        attributes.update({key: printable(text) for key, text in attributes.items()})
    for _, _, attributes in graph.edges(data=True):
        if math.isnan(attributes["weight"]):
            del attributes["weight"]
    content = io.BytesIO()
    nx.write_graphml_xml(graph, content, named_key_ids=True)
    return content.getvalue()

"""Heads and labels, as Graphviz lays them out."""

import json
from dataclasses import replace

import numpy as np
import pytest

from causalvae._data.table import Column
from causalvae._io.graphs.dot import draw
from causalvae._io.view import view_of
from causalvae._scm.checks.verdict import Verdict

pytestmark = pytest.mark.needs("dot")
PAIRS = [("age", "training"), ("training", "skill"), ("skill", "wage"), ("age", "wage")]


def laid_out(result, verdict=None):
    """With every open edge leaning, so that it has a hollow head."""
    graph = result._record.graph
    graph = replace(graph, edges=tuple(replace(edge, p_arrow=0.8) for edge in graph.edges))
    return json.loads(draw(view_of(replace(result._record, graph=graph, verdict=verdict)), ".json", key=False))


def head_of(edge):
    return np.array(next(step["points"] for step in edge["_hdraw_"] if "points" in step))


def text_box(item):
    size, text = (next(step for step in item["_ldraw_"] if step["op"] == op) for op in "FT")
    (x, y), half = text["pt"], text["width"] / 2
    return np.array([x - half, y - 0.2 * size["size"]]), np.array([x + half, y + 0.8 * size["size"]])


@pytest.mark.parametrize("strength", [0.05, 0.5, 0.99])
def test_the_outline_of_a_reversible_head_leaves_a_hole(result_with, strength):
    result = result_with("ab", [("a", "b", 1, strength, "knowledge")])
    (edge,) = laid_out(result, Verdict(1, 0, 60, (), (), (("a", "b"),)))["edges"]
    sides = head_of(edge) - np.roll(head_of(edge), 1, axis=0)
    inner_diameter = 2 * abs(np.linalg.det(sides[:2])) / np.linalg.norm(sides, axis=1).sum()
    assert inner_diameter - float(edge["penwidth"]) > 3  # points


@pytest.mark.parametrize("strength", [0.3, 0.9])
@pytest.mark.parametrize("frames", [False, True])
def test_no_head_covers_a_label_or_the_title_of_a_frame(result_with, strength, frames):
    names = ["age", "training", "skill", "wage"]
    columns = [Column(name, modality="survey" if frames and name in names[1:3] else None) for name in names]
    edges = [(*pair, 1, strength, "none") for pair in PAIRS]
    graph = laid_out(result_with(columns, edges, shares=None if frames else dict.fromkeys(PAIRS, 1.0)))
    labelled = [item for item in graph["objects"] if "nodes" in item] if frames else graph["edges"]
    assert labelled
    for low, high in map(text_box, labelled):
        for edge in graph["edges"]:
            head, outline = head_of(edge), float(edge["penwidth"]) / 2
            assert (head.min(axis=0) - outline > high).any() or (head.max(axis=0) + outline < low).any()

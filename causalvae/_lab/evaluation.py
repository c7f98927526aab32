"""`evaluate`: the figures, the conventions behind them, and a drawing of where two graphs differ."""

import os
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from causalvae._graph.dags import is_dag
from causalvae._graph.equivalence import equivalence_class
from causalvae._io.files import write_atomically
from causalvae._io.formats import check_outputs
from causalvae._io.graphs.graphviz import DRAWINGS, digraph, label, quoted, render
from causalvae._io.graphs.named import NamedGraph
from causalvae._io.graphs.read_graph import read_graph
from causalvae._lab.alignment import align

PICTURES = (*DRAWINGS, ".dot")
# Colours that colour-blind readers tell apart, each with its own line for print.
LOOKS = {
    "right": ("#555555", "solid", 1.2),
    "missing": ("#0072B2", "dotted", 2.0),
    "extra": ("#D55E00", "dashed", 1.6),
    "reversed": ("#CC79A7", "solid", 2.8),
}
LINE_WORDS = {"right": "thin", "missing": "dotted", "extra": "dashed", "reversed": "thick, as estimated"}
CONVENTIONS = (
    "As in NOTEARS, a reversed edge costs 1 in shd and is a false discovery.",
    "An edge marked none, or a two-way arc, is one edge with no direction. It is right if the other graph links "
    "the pair; only shd_strict charges 1 for it against an arrow.",
    "fpr is capped at 1. With no edges in either graph, tpr, precision, recall and the F1s are 1.",
    "shd_cpdag and sid take a none edge as it is written. sid needs two DAGs.",
)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Disjoint sets of pairs, each as an upper-triangular matrix."""

    right: np.ndarray
    reversed: np.ndarray
    extra: np.ndarray
    missing: np.ndarray


def sort_pairs(estimate: np.ndarray, truth: np.ndarray) -> Pairs:
    found, real, agree = _either_way(estimate), _either_way(truth), _either_way(estimate & truth)
    return Pairs(right=agree, reversed=found & real & ~agree, extra=found & ~real, missing=real & ~found)


def pairs_that_differ(first: np.ndarray, second: np.ndarray) -> int:
    return int(_either_way(first != second).sum())


def class_of(graph: NamedGraph) -> np.ndarray:
    """A DAG's equivalence class. A graph with two-way arcs or a cycle is taken as it stands."""
    return equivalence_class(graph.arcs) if is_dag(graph.arcs) else graph.marks


def intervention_distance(estimate: np.ndarray, truth: np.ndarray) -> int | None:
    """SID, which is defined between DAGs only."""
    import gadjid

    if not (is_dag(estimate) and is_dag(truth)):
        return None
    if len(truth) < 2:
        return 0
    return gadjid.sid(truth.astype(np.int8), estimate.astype(np.int8), edge_direction="from row to column")[1]


def _either_way(matrix: np.ndarray) -> np.ndarray:
    return np.triu(matrix | matrix.T, 1)


def comparison_dot(estimate: NamedGraph, truth: NamedGraph) -> str:
    names, pairs = estimate.names or (), sort_pairs(estimate.marks, truth.marks)
    key = "".join(
        f'<td><font color="{colour}"><b>{getattr(pairs, kind).sum()} {kind}</b> ({LINE_WORDS[kind]})</font></td>'
        for kind, (colour, _, _) in LOOKS.items()
    )
    lines = [
        "graph [fontname=Helvetica, fontsize=12, pad=0.2]",
        f'label=<<table border="0" cellspacing="8"><tr>{key}</tr></table>>',
        'node [fontname=Helvetica, shape=box, style=rounded, color="#888888", height=0.35]',
        *(f"{quoted(name)} [label={label(name)}]" for name in names),
    ]
    for kind, (colour, style, width) in LOOKS.items():
        marks = truth.marks if kind == "missing" else estimate.marks
        for a, b in np.argwhere(getattr(pairs, kind)):
            source, target = (a, b) if marks[a, b] else (b, a)
            head = ", dir=none" if marks[target, source] else ""
            look = f'class={kind}, color="{colour}", style={style}, penwidth={width}{head}'
            lines.append(f"{quoted(names[source])} -> {quoted(names[target])} [{look}]")
    return digraph(lines)


def _figure(meaning: str) -> Any:
    return field(metadata={"meaning": meaning})


@dataclass(frozen=True)
class Evaluation:
    """How an estimated graph differs from the truth. Printing it explains each figure."""

    shd: int = _figure("missing + extra + reversed")
    missing: int = _figure("true edges whose pair the estimate leaves unlinked")
    extra: int = _figure("estimated edges whose pair the truth leaves unlinked")
    reversed: int = _figure("estimated edges that point against the truth")
    right: int = _figure("the other estimated edges")
    undirected: int = _figure("estimated edges with no direction, right or extra")
    fdr: float = _figure("(extra + reversed) / estimated edges")
    tpr: float = _figure("right / true edges")
    fpr: float = _figure("(extra + reversed) / pairs that the truth leaves unlinked")
    precision: float = _figure("right / estimated edges")
    recall: float = _figure("the same as tpr")
    f1: float = _figure("the harmonic mean of precision and recall")
    f1_links: float = _figure("f1 over linked pairs, whatever their direction")
    backwards: float = _figure("reversed / pairs that both graphs give an arrow")
    shd_strict: int = _figure("pairs that differ in any way, also arrow against no arrow")
    shd_cpdag: int = _figure("shd_strict between the two equivalence classes")
    sid: int | None = _figure("ordered pairs whose effect the estimate's parents would get wrong")
    nodes: int = _figure("in either graph")
    true_edges: int = _figure("linked pairs in the truth")
    estimated_edges: int = _figure("linked pairs in the estimate")
    notes: tuple[str, ...] = field(kw_only=True)
    without_lags: "Evaluation | None" = field(default=None, kw_only=True)  # if both graphs have lags
    _graphs: tuple[NamedGraph, NamedGraph] = field(kw_only=True, repr=False, compare=False)
    _inputs: tuple[str, ...] = field(default=(), kw_only=True, repr=False, compare=False)  # the graphs' files

    def to_dict(self) -> dict[str, float | None]:
        """Every figure by its name."""
        plain = {name: getattr(self, name) for name in MEANINGS}
        return plain | {
            name: getattr(self.without_lags, own) for name, own in _WITHOUT_LAGS.items() if self.without_lags
        }

    def save_picture(self, path: str | os.PathLike[str]) -> None:
        """Draw the right, missing, extra and reversed edges, as .svg, .png, .pdf or .dot."""
        path, source = Path(path), comparison_dot(*self._graphs)
        check_outputs([path], self._inputs, PICTURES)
        write_atomically(path, render(source, path.suffix) if path.suffix.lower() in DRAWINGS else source)

    def __str__(self) -> str:
        rows = [
            f"{name:<16}{_shown(value):>6}  {MEANINGS.get(name) or _WITHOUT_LAGS[name] + ', whatever the lags'}"
            for name, value in self.to_dict().items()
        ]
        return "\n".join([*rows, "", *CONVENTIONS, *(f"Note: {note}" for note in self.notes)])


MEANINGS = {figure.name: figure.metadata["meaning"] for figure in fields(Evaluation) if figure.metadata}


_WITHOUT_LAGS = {"shd_without_lags": "shd_strict", "f1_without_lags": "f1_links"}


def _shown(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def evaluate(estimate: Any, truth: Any) -> Evaluation:
    """Compare an estimated graph with the true one, matching nodes by name.

    Each may be a `Result`, a networkx graph, an edge list (a DataFrame with `source` and `target`, or pairs), a
    labelled matrix, an array (row → column is cause → effect), causal-learn's graph or matrix, or the path of a .csv,
    .tsv, .dot, .dagitty, Tetrad's .txt, .graphml, .npy or saved .json. A node that an edge list omits is unlinked,
    so two edge lists cannot show a node that neither links, and `fpr` and `nodes` leave it out.

    A matrix's rows may be in any order, or unlabelled and in the columns' order. It is read as causal-learn's, with a
    note, if it holds −1, 1 or 2, and not only 1, in both cells of each linked pair; −1 is then a tail, 1 an arrowhead
    and 2 a circle. Without labels, the nodes are `x0`, `x1`, … or `0`, `1`, … DOT nodes that are numbered from 0 go by
    their labels. DOT and dagitty text may also be in a .txt.

    If both have lags, an edge must have the right one, and `without_lags` holds the figures that ask only for the pair.

    Names match whatever their capitals. `o->` counts as an arrow and `o-o` as open. Bidirected edges and a column's own
    past are not scored. A latent node that the other graph lacks is left out, and a directed path through it is an
    edge.
    """
    figures = _compare_with_lags(read_graph(estimate, "the estimate"), read_graph(truth, "the truth"))
    files = (os.path.abspath(own) for own in (estimate, truth) if isinstance(own, str | os.PathLike))
    return replace(figures, _inputs=tuple(files))


def _compare_with_lags(ours: NamedGraph, theirs: NamedGraph) -> Evaluation:
    if not (ours.lagged or theirs.lagged):
        return _compare(ours, theirs)
    if any(graph.arcs.any() and not graph.lagged for graph in (ours, theirs)):
        plain = _compare(ours, theirs)
        return replace(plain, notes=("Only one graph has lags, so an edge counts whatever its lag.", *plain.notes))
    pasts = [
        f"{link.first}@{link.lag}" for link in (*ours.lagged, *theirs.lagged) if link.lag and link.first != link.second
    ]
    timed = _compare(*(own if own.names is None else own.unrolled(pasts, own_past=False) for own in (ours, theirs)))
    note = "An edge must have the right lag: x@2 is x two steps before. A column's own past is not scored."
    return replace(timed, notes=(note, *timed.notes), without_lags=_compare(ours, theirs))


def _compare(estimate: NamedGraph, truth: NamedGraph) -> Evaluation:
    ours, theirs, notes = align(estimate, truth)
    guess, real = ours.marks, theirs.marks
    pairs = sort_pairs(guess, real)
    right, turned, extra, missing = (
        int(kind.sum()) for kind in (pairs.right, pairs.reversed, pairs.extra, pairs.missing)
    )
    found, wanted, nodes = right + turned + extra, right + turned + missing, len(real)
    right_arrows = int((guess & ~guess.T & real & ~real.T).sum())

    def success(part: int, whole: int) -> float:
        return part / whole if whole else float(found == wanted == 0)

    return Evaluation(
        shd=missing + extra + turned,
        missing=missing,
        extra=extra,
        reversed=turned,
        right=right,
        undirected=int((guess & guess.T).sum()) // 2,
        fdr=(extra + turned) / max(found, 1),
        tpr=success(right, wanted),
        fpr=min((extra + turned) / max(nodes * (nodes - 1) // 2 - wanted, 1), 1.0),
        precision=success(right, found),
        recall=success(right, wanted),
        f1=success(2 * right, found + wanted),
        f1_links=success(2 * (right + turned), found + wanted),
        backwards=turned / max(turned + right_arrows, 1),
        shd_strict=pairs_that_differ(guess, real),
        shd_cpdag=pairs_that_differ(class_of(ours), class_of(theirs)),
        sid=intervention_distance(ours.arcs, theirs.arcs),
        nodes=nodes,
        true_edges=wanted,
        estimated_edges=found,
        notes=tuple(notes),
        _graphs=(ours, theirs),
    )

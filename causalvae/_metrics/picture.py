"""A drawing of where two graphs agree and differ."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from causalvae._export.files import check_output, write_atomically
from causalvae._export.graphviz import DRAWINGS, label, quoted, render, require_dot
from causalvae._metrics.compare import sort_pairs
from causalvae._metrics.named import NamedGraph

# Colours that colour-blind readers tell apart, each with its own line for print.
LOOKS = {
    "right": ("#555555", "solid", 1.2),
    "missing": ("#0072B2", "dotted", 2.0),
    "extra": ("#D55E00", "dashed", 1.6),
    "reversed": ("#CC79A7", "solid", 2.8),
}
LINE_WORDS = {"right": "thin", "missing": "dotted", "extra": "dashed", "reversed": "thick, as estimated"}


def check_picture(path: Path, inputs: Iterable[Path] = ()) -> None:
    check_output(path, (*DRAWINGS, ".dot"), inputs)
    if path.suffix.lower() in DRAWINGS:
        require_dot(path)


def save_picture(estimate: NamedGraph, truth: NamedGraph, path: Path) -> None:
    check_picture(path)
    source = comparison_dot(estimate, truth)
    write_atomically(path, render(source, path.suffix) if path.suffix.lower() in DRAWINGS else source)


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
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"

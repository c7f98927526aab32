"""Graphs written one edge a line: as Tetrad saves them, or as people type them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

from causalvae._errors import InputError
from causalvae._io.graphs.named import MARKS, Link, NamedGraph, from_links

_TETRAD_HEADING = re.compile(r"^[ \t]*Graph Nodes:[ \t]*$", re.M)
_TETRAD_EDGE = re.compile(r"(?:\d+\.\s+)?(.+?)\s+([<o-])-([>o-])\s+(.+)")
_SYMBOLS = str.maketrans({"→": "->", "⟶": "->", "⇒": "->", "←": "<-", "↔": "<->", "—": "--", "“": '"', "”": '"'})
# A circle needs a space outside it, or the o would be part of a name.
_OPERATOR = re.compile(r"<[-=]+>|(?<=\s)o-+(?:>|o(?=\s))|<-+o(?=\s)|[-=]+>|<-+|--+")
_TOKEN = re.compile(rf'"[^"]*"|{_OPERATOR.pattern}|[,;]|.')
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)])\s+")


def ends_of(operator: str) -> tuple[str, str] | None:
    """The marks of an edge that is written as ->, <->, --, o-> or the like."""
    operator = operator.translate(_SYMBOLS).strip().replace("=", "-")
    is_edge = len(operator) > 1 and re.fullmatch(r"[<o]?-+[>o]?", operator)
    return (MARKS[operator[0]], MARKS[operator[-1]]) if is_edge else None


def has_arrows(lines: Iterable[str]) -> bool:
    return any(_OPERATOR.search(line.translate(_SYMBOLS)) for line in lines)


def read_arrows(lines: Iterable[str], side: str) -> NamedGraph:
    """Lines such as `a -> b`, `a, b -> c -> d` or `a <-> b`. A name alone is a node, and # begins a comment."""
    nodes, links = dict[str, None](), []
    for number, line in enumerate(lines, start=1):
        line = re.sub(r"(^|\s)(#(\s|$)|//).*|^#.*", "", _BULLET.sub("", line.translate(_SYMBOLS).strip()))
        if re.fullmatch(r'"[^"]*"', line) and has_arrows([line]):  # as a spreadsheet saves a cell with a comma
            line = line[1:-1]
        for ends, operators in _statements(line):
            if not all(name for end in ends for name in end) or any(len(end) > 1 for end in ends[1:-1]):
                raise InputError(f"Cannot read line {number} of {side}: {line!r}. Write one edge a line, as a -> b.")
            nodes |= dict.fromkeys(name for end in ends for name in end)
            for firsts, marks, seconds in zip(ends, operators, ends[1:], strict=False):
                links += [Link(first, second, *marks) for first, second in product(firsts, seconds)]
    return replace(from_links(links, nodes, side), lists_every_node=False)


def _statements(line: str) -> list[tuple[list[list[str]], list[tuple[str, str]]]]:
    """For each part between semicolons, its lists of names and the marks of the edges between them."""
    found, ends, operators = [], [[""]], list[tuple[str, str]]()
    for token in [*_TOKEN.findall(line.rstrip(",")), ";"]:
        if token == ";":
            if operators or "".join(ends[0]).strip():
                found.append(([[name.strip().strip('"') for name in end] for end in ends], operators))
            ends, operators = [[""]], []
        elif token == ",":
            ends[-1].append("")
        elif marks := ends_of(token):
            ends.append([""])
            operators.append(marks)
        else:
            ends[-1][-1] += token
    return found


def is_tetrad(text: str) -> bool:
    return _TETRAD_HEADING.search(text) is not None


def read_tetrad(text: str, side: str) -> NamedGraph:
    """A latent node stands in parentheses among the nodes, and without them in its edges."""
    text = _TETRAD_HEADING.split(text, maxsplit=1)[1]
    listing, *rest = re.split(r"^[ \t]*Graph Edges:[ \t]*$", text, maxsplit=1, flags=re.M)
    if not rest:
        raise InputError(f"{side} has 'Graph Nodes:' but no 'Graph Edges:'. Save the graph from Tetrad again.")
    separator = "[;\n]" if ";" in listing else "[,\n]"  # older releases wrote commas
    written = [name.strip() for name in re.split(separator, listing) if name.strip()]
    nodes = [name[1:-1] if name.startswith("(") and name.endswith(")") else name for name in written]
    links = list(_tetrad_links(rest[0], nodes, side))
    graph = from_links(links, nodes, side, [node for node, name in zip(nodes, written, strict=True) if node != name])
    return replace(graph, ancestral=graph.ancestral or bool(graph.bidirected))  # as FCI writes


def _tetrad_links(text: str, nodes: list[str], side: str) -> Iterator[Link]:
    longest_first = sorted(nodes, key=len, reverse=True)
    for line in filter(None, map(str.strip, text.splitlines())):
        edge = _TETRAD_EDGE.fullmatch(line)
        if edge is None and re.search(r":$|^(Graph|Ambiguous|Underline|Dotted) ", line):  # scores and triples
            break
        if edge is None and re.match(r"\d+\.\s.+\s\.\.\.\s", line):  # a pair that only some resamples link
            continue
        # Properties and bootstrap shares may follow the second name, which may itself hold spaces.
        second = edge and next((node for node in longest_first if f"{edge[4]} ".startswith(f"{node} ")), None)
        if not edge or not second or edge[1] not in nodes:
            raise InputError(
                f"Cannot read {line!r} in {side}. Write an edge as '1. a --> b', with names from 'Graph Nodes:'."
            )
        yield Link(edge[1], second, MARKS[edge[2]], MARKS[edge[3]])

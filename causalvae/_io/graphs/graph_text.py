"""Graphs written as text: Graphviz's DOT, dagitty's dialect of it, and Tetrad's lists of nodes and edges."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product

from causalvae._errors import InputError
from causalvae._io.graphs.graphviz import unquoted
from causalvae._io.graphs.named import ARROW, CIRCLE, TAIL, Link, NamedGraph, from_links, lag_of

_DAGITTY_KINDS = ("dag", "pdag", "mag", "pag")
_SKIPPED = r"(?:\s|//[^\n]*|/\*.*?\*/|^\#[^\n]*)*+"
_HEADER = re.compile(
    rf'{_SKIPPED}(?:strict\s+)?(digraph|graph|p?dag|mag|pag)\b\s*(?:"[^"]*"|[\w.]+)?\s*\{{', re.I | re.M | re.S
)
_SPACE = re.compile(_SKIPPED, re.M | re.S)
_OPERATOR = re.compile(r"<->|<-@|<-|@->|@-@|@--|--@|->|--")
_WORD = re.compile(r"-?[\w.\x80-\U0010ffff]+")
_DOT_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"', re.S)
_DAGITTY_STRING = re.compile(r'"((?:\\"|[^"])*+)"')  # a backslash escapes no other backslash
_MARKS = {"<": ARROW, ">": ARROW, "-": TAIL, "@": CIRCLE, "o": CIRCLE}
_ARROW_SHAPES = {"none": TAIL, "odot": CIRCLE}
_LATENT_FLAGS = ("latent", "l", "unobserved", "u")
_TETRAD_HEADING = re.compile(r"^[ \t]*Graph Nodes:[ \t]*$", re.M)
_TETRAD_EDGE = re.compile(r"(?:\d+\.\s+)?(.+?)\s+([<o-])-([>o-])\s+(.+)")

Attributes = dict[str, str]


def is_graph_text(text: str) -> bool:
    return bool(_HEADER.match(text) or _TETRAD_HEADING.search(text))


def parse_graph(text: str, side: str) -> NamedGraph:
    if not _HEADER.match(text) and (heading := _TETRAD_HEADING.search(text)):
        return _from_tetrad(text[heading.end() :], side)
    try:
        return _DotReader(text, side).graph()
    except RecursionError:
        raise InputError(f"Cannot read {side} as a graph: its braces nest too deeply. Flatten them.") from None


def is_latent(attributes: dict[str, object]) -> bool:
    """dagitty's flags, or DoWhy's observed="no"."""
    flagged = any(str(attributes.get(flag)).lower() in ("yes", "true", "1") for flag in _LATENT_FLAGS)
    return flagged or str(attributes.get("observed")).lower() in ("no", "false", "0")


def is_inferred(attributes: dict[str, object]) -> bool:
    """Our own files mark a hidden cause so."""
    return attributes.get("type") == "hidden" and is_latent(attributes)


@dataclass
class _Scope:
    """The defaults in force between two braces, and the nodes named there."""

    node: Attributes = field(default_factory=dict)
    edge: Attributes = field(default_factory=dict)
    members: list[str] = field(default_factory=list)


class _DotReader:
    """Recursive descent. dagitty adds edge operators and bare flags to DOT, and has fewer keywords."""

    def __init__(self, text: str, side: str) -> None:
        header = _HEADER.match(text)
        if header is None:
            raise InputError(
                f"Cannot read {side} as a graph. DOT starts with 'digraph {{', dagitty text with 'dag {{', and "
                "Tetrad's with 'Graph Nodes:'."
            )
        self._text, self._side, self._at = text, side, header.end()
        self._dagitty = header[1].lower() in _DAGITTY_KINDS
        self._nodes: dict[str, Attributes] = {}
        self._links: list[Link] = []

    def graph(self) -> NamedGraph:
        self._body(_Scope())
        self._take(";")
        if self._ahead():
            raise self._expected("nothing after the graph")
        name = self._names()
        links = [replace(link, first=name[link.first], second=name[link.second]) for link in self._links]
        latent = [name[node] for node, attributes in self._nodes.items() if is_latent({**attributes})]
        inferred = frozenset(name[node] for node, attributes in self._nodes.items() if is_inferred({**attributes}))
        return replace(from_links(links, list(name.values()), self._side, latent), inferred=inferred)

    def _names(self) -> dict[str, str]:
        """Identifiers, unless they only count the nodes and labels name them, as causal-learn writes."""
        labels = {node: attributes.get("label", "") for node, attributes in self._nodes.items()}
        counted = set(labels) == set(map(str, range(len(labels))))
        named = all(labels.values()) and len(set(labels.values())) == len(labels)
        return labels if counted and named else {node: node for node in labels}

    def _body(self, scope: _Scope) -> list[str]:
        while not self._take("}"):
            if not self._take(";") and not self._take(","):
                self._statement(scope)
        return scope.members

    def _statement(self, scope: _Scope) -> None:
        for keyword, defaults in (("graph", {}), ("node", scope.node), ("edge", scope.edge)):
            if (keyword == "graph" or not self._dagitty) and self._keyword(keyword, before="["):
                defaults.update(self._attributes())
                return
        start = self._at
        if self._ahead() != "{":
            self._identifier()
            if self._take("="):
                self._identifier()
                return
        self._at = start
        ends, operators = [self._end(scope)], []
        while operator := self._match(_OPERATOR):
            operators.append(operator[0])
            ends.append(self._end(scope))
        attributes = self._attributes()
        if not operators:
            for node in ends[0]:
                self._nodes[node].update(attributes)
        for firsts, sign, seconds in zip(ends, operators, ends[1:], strict=False):
            self._links += _links(firsts, sign, seconds, scope.edge | attributes)

    def _end(self, scope: _Scope) -> list[str]:
        """One node, or every node of a subgraph."""
        subgraph = not self._dagitty and self._keyword("subgraph")
        if subgraph and self._ahead() != "{":
            self._identifier()
        if self._take("{"):
            nodes = self._body(_Scope(dict(scope.node), dict(scope.edge)))
        elif subgraph:
            raise self._expected("'{'")
        else:
            nodes = [self._identifier()]
            self._nodes.setdefault(nodes[0], dict(scope.node))
            while not self._dagitty and self._take(":"):  # a port says only where the line ends
                self._identifier()
        scope.members += nodes
        return nodes

    def _attributes(self) -> Attributes:
        attributes = {}
        while self._take("["):
            while not self._take("]"):
                if not self._take(",") and not self._take(";"):
                    key = self._identifier()
                    attributes[key] = self._identifier() if self._take("=") else "true"
        return attributes

    def _identifier(self) -> str:
        if string := self._match(_DAGITTY_STRING if self._dagitty else _DOT_STRING):
            text = (_dagitty_name if self._dagitty else unquoted)(string[1])
            return text + self._identifier() if self._take("+") else text
        if word := self._match(_WORD):
            return word[0]
        if not self._dagitty and self._ahead() == "<":
            depth = 0
            for bracket in re.compile("[<>]").finditer(self._text, self._at):
                depth += 1 if bracket[0] == "<" else -1
                if not depth:
                    start, self._at = self._at, bracket.end()
                    return self._text[start + 1 : bracket.start()]
        raise self._expected("a name" if self._ahead() else "the rest of the graph")

    def _keyword(self, keyword: str, before: str = "") -> bool:
        start, word = self._at, self._match(_WORD)
        if word and word[0].lower() == keyword and self._ahead().startswith(before):
            return True
        self._at = start
        return False

    def _ahead(self) -> str:
        """The next character that is no space or comment; empty at the end."""
        self._at = space.end() if (space := _SPACE.match(self._text, self._at)) else self._at
        return self._text[self._at : self._at + 1]

    def _take(self, character: str) -> bool:
        found = self._ahead() == character
        self._at += found
        return found

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self._ahead()
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _expected(self, what: str) -> InputError:
        line, rest = self._text.count("\n", 0, self._at) + 1, self._text[self._at : self._at + 20].partition("\n")[0]
        return InputError(
            f"Cannot read line {line} of {self._side}: expected {what}, not {repr(rest) if rest else 'its end'}. "
            "Check the brackets, and put a name with spaces or signs in double quotes."
        )


def _dagitty_name(inside: str) -> str:
    """Also takes off the space that `to_dagitty` puts after a name that dagitty refuses."""
    return re.sub(r"\A((?:graph|node) *) \Z", r"\1", inside.replace("\\\n", "").replace('\\"', '"'))


def _links(firsts: list[str], operator: str, seconds: list[str], attributes: Attributes) -> Iterator[Link]:
    """The marks are those that Graphviz would draw. An invisible edge only steers the layout."""
    if "invis" in attributes.get("style", ""):
        return
    at_first, at_second = _MARKS[operator[0]], _MARKS[operator[-1]]
    left_open = attributes.get("oriented_by") == "none"
    if operator in ("->", "--") and not left_open:
        direction = attributes.get("dir", "forward" if operator == "->" else "none")
        at_first, at_second = (
            _ARROW_SHAPES.get(attributes.get(shape, ""), ARROW) if direction in (way, "both") else TAIL
            for shape, way in (("arrowtail", "back"), ("arrowhead", "forward"))
        )
    for first, second in product(firsts, seconds):
        yield Link(first, second, at_first, at_second, left_open, lag_of(attributes.get("lag"), "the graph"))


def _from_tetrad(text: str, side: str) -> NamedGraph:
    """From what follows "Graph Nodes:". A latent node stands in parentheses there, and without them in its edges."""
    listing, *rest = re.split(r"^[ \t]*Graph Edges:[ \t]*$", text, maxsplit=1, flags=re.M)
    if not rest:
        raise InputError(f"{side} has 'Graph Nodes:' but no 'Graph Edges:'. Save the graph from Tetrad again.")
    separator = "[;\n]" if ";" in listing else "[,\n]"  # older releases wrote commas
    written = [name.strip() for name in re.split(separator, listing) if name.strip()]
    nodes = [name[1:-1] if name.startswith("(") and name.endswith(")") else name for name in written]
    longest_first, links = sorted(nodes, key=len, reverse=True), []
    for line in filter(None, map(str.strip, rest[0].splitlines())):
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
        links.append(Link(edge[1], second, _MARKS[edge[2]], _MARKS[edge[3]]))
    return from_links(links, nodes, side, [node for node, name in zip(nodes, written, strict=True) if node != name])

"""Reading Graphviz's DOT, and dagitty's dialect of it.

The grammar is our own, since pydot reads neither dagitty's edges nor DOT's lists of nodes, as in `a -> b, c`.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from typing import Any

import pyparsing as pp

from causalvae._errors import InputError
from causalvae._io.graphs.graphviz import unquoted
from causalvae._io.graphs.named import ARROW, CIRCLE, MARKS, TAIL, Link, NamedGraph, from_links, lag_of

_COMMENT = r"//[^\n]*|/\*.*?\*/|^[ \t]*\#[^\n]*"
_HEADER = re.compile(
    rf'(?:{_COMMENT}|\s)*+(?:strict\s+)?(digraph|graph|p?dag|mag|pag)\b\s*(?:"[^"]*"|[\w.]+)?\s*(?=\{{)',
    re.I | re.M | re.S,
)
_ARROW_SHAPES = {"none": TAIL, "odot": CIRCLE}

Attributes = dict[str, str]


def is_dot(text: str) -> bool:
    return _HEADER.match(text) is not None


def read_dot(text: str, side: str) -> NamedGraph:
    if (header := _HEADER.match(text)) is None:
        raise InputError(
            f"Cannot read {side} as a graph. DOT starts with 'digraph {{', and dagitty text with 'dag {{'."
        )
    kind, found = header[1].lower(), _Found()
    try:
        found.add(_grammar(dagitty="graph" not in kind).parse_string(text, parse_all=True)[0], {}, {})
    except pp.ParseBaseException as error:
        rest = text[error.loc : error.loc + 20].partition("\n")[0]
        raise InputError(
            f"Cannot read line {error.lineno} of {side}, at {repr(rest) if rest else 'its end'}. "
            "Check the brackets, and put a name with spaces or signs in double quotes."
        ) from None
    except RecursionError:
        raise InputError(f"Cannot read {side} as a graph: its braces nest too deeply. Flatten them.") from None
    name = _names(found.nodes)
    links = [replace(link, first=name[link.first], second=name[link.second]) for link in found.links]
    graph = with_attributes(links, {name[node]: own for node, own in found.nodes.items()}, side)
    return replace(graph, ancestral=graph.ancestral or kind in ("mag", "pag"))


def with_attributes(links: list[Link], nodes: Mapping[str, Mapping[str, Any]], side: str) -> NamedGraph:
    """By dagitty's flags, DoWhy's observed="no", and the type="hidden" of our own files."""

    def having(keys: tuple[str, ...], values: tuple[str, ...] = ("yes", "true", "1")) -> frozenset[str]:
        return frozenset(name for name, own in nodes.items() if any(str(own.get(k)).lower() in values for k in keys))

    latent = having(("latent", "l", "unobserved", "u")) | having(("observed",), ("no", "false", "0"))
    graph = from_links(links, nodes, side, latent)
    return replace(graph, inferred=latent & having(("type",), ("hidden",)), selected=having(("selected", "s")))


@dataclass(frozen=True)
class _Defaults:
    """As in `node [shape=box]`."""

    kind: str
    attributes: Attributes


@dataclass(frozen=True)
class _Chain:
    """As in `a -> b, c -> {d e} [color=red]`. Each end is a list of names, or of the statements between braces."""

    ends: list[list[Any]]
    operators: list[str]
    attributes: Attributes


@cache
def _grammar(dagitty: bool) -> pp.ParserElement:
    """dagitty has more kinds of edge, and no keywords, ports or HTML."""
    skip, body = pp.Suppress, pp.Forward()
    # In dagitty a backslash escapes no other backslash.
    string = pp.Regex(r'"(?:\\"|[^"])*+"' if dagitty else r'"(?:[^"\\]|\\.)*+"', re.S)
    string.set_parse_action(lambda found: [(_dagitty_name if dagitty else unquoted)(found[0][1:-1])])
    html = pp.Regex(r"<(?:[^<>]|<[^<>]*>)*+>").set_parse_action(lambda found: [found[0][1:-1]])
    name = pp.Regex(r"-?[\w.\x80-\U0010ffff]+") | pp.DelimitedList(string, "+").set_parse_action(lambda s: ["".join(s)])
    name = name if dagitty else name | html
    separator, operator = skip(pp.Regex("[,;]"))[...], pp.Regex(r"<->|<-@|<-|@->|@-@|@--|--@|->|--")

    attribute = pp.Group(name + pp.Opt(skip("=") - name, "true"), aslist=True) + separator
    brackets = skip("[") - attribute[...] - skip("]")
    keyword = pp.Regex(r"(?i)graph\b" if dagitty else r"(?i)(graph|node|edge)\b")
    defaults = (keyword + brackets[1, ...]).set_parse_action(lambda s: _Defaults(s[0].lower(), dict(s[1:])))

    subgraph = body if dagitty else pp.Opt(skip(pp.CaselessKeyword("subgraph") + pp.Opt(name))) + body
    node = name if dagitty else name + skip(":" - name)[...]  # a port says only where the line ends
    first = subgraph | pp.Group(pp.DelimitedList(node), aslist=True)
    # In dagitty `a -> b, c -> d` is two edges, and in DOT four.
    later = subgraph | pp.Group(node + (skip(",") + node + ~operator)[...], aslist=True) if dagitty else first
    chain = pp.Group(first + (operator - later)[...], aslist=True) + brackets[...]
    chain.set_parse_action(lambda found: _Chain(found[0][::2], found[0][1::2], dict(found[1:])))

    statement = defaults | skip(name + "=" - name) | chain
    body <<= pp.Group(skip("{") - separator - (statement + separator)[...] - skip("}"), aslist=True)
    whole = skip(pp.Regex(_HEADER)) + body + separator
    return whole.ignore(pp.Regex(_COMMENT, re.M | re.S)).parse_with_tabs()


def _dagitty_name(inside: str) -> str:
    """Also takes off the space that `to_dagitty` puts after a name that dagitty refuses."""
    return re.sub(r"\A((?:graph|node) *) \Z", r"\1", inside.replace("\\\n", "").replace('\\"', '"'))


@dataclass
class _Found:
    nodes: dict[str, Attributes] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)

    def add(self, parts: list[Any], node: Attributes, edge: Attributes) -> list[str]:
        """Take in names or statements, under the defaults in force for nodes and edges. Returns the nodes named."""
        defaults, named = {"graph": {}, "node": dict(node), "edge": dict(edge)}, []
        for part in parts:
            if isinstance(part, str):
                self.nodes.setdefault(part, dict(node))
                named.append(part)
            elif isinstance(part, _Defaults):
                defaults[part.kind].update(part.attributes)
            else:
                ends = [self.add(end, defaults["node"], defaults["edge"]) for end in part.ends]
                named += [name for end in ends for name in end]
                for name in () if part.operators else ends[0]:
                    self.nodes[name].update(part.attributes)
                for firsts, operator, seconds in zip(ends, part.operators, ends[1:], strict=False):
                    self.links += _links(firsts, operator, seconds, defaults["edge"] | part.attributes)
        return named


def _names(nodes: dict[str, Attributes]) -> dict[str, str]:
    """Identifiers, unless they only count the nodes and labels name them, as causal-learn writes."""
    labels = {node: attributes.get("label", "") for node, attributes in nodes.items()}
    counted = set(labels) == set(map(str, range(len(labels))))
    named = all(labels.values()) and len(set(labels.values())) == len(labels)
    return labels if counted and named else {node: node for node in labels}


def _links(firsts: list[str], operator: str, seconds: list[str], attributes: Attributes) -> Iterator[Link]:
    """The marks are those that Graphviz would draw. An invisible edge only steers the layout."""
    if "invis" in attributes.get("style", ""):
        return
    at_first, at_second = MARKS[operator[0]], MARKS[operator[-1]]
    left_open = attributes.get("oriented_by") == "none"
    if operator in ("->", "--") and not left_open:
        direction = attributes.get("dir", "forward" if operator == "->" else "none")
        at_first, at_second = (
            _ARROW_SHAPES.get(attributes.get(shape, ""), ARROW) if direction in (way, "both") else TAIL
            for shape, way in (("arrowtail", "back"), ("arrowhead", "forward"))
        )
    for first, second in product(firsts, seconds):
        yield Link(first, second, at_first, at_second, left_open, lag_of(attributes.get("lag"), "the graph"))

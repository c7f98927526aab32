"""The graph as dagitty's model text."""

import re

from causalvae._result.view import View


def to_dagitty(view: View) -> str:
    """dagitty can hold an edge with no direction, but only in a `pdag`."""
    lines = [_quoted(node) + " [outcome]" * (node == view.target) for node in view.nodes]
    for edge in view.edges:
        lines.append(f"{_quoted(edge.source)} {'--' if edge.oriented_by == 'none' else '->'} {_quoted(edge.target)}")
    kind = "pdag" if any(edge.oriented_by == "none" for edge in view.edges) else "dag"
    return kind + " {\n" + "".join(f"{line}\n" for line in lines) + "}\n"


def _quoted(name: str) -> str:
    """Its strings hold no control character. A continued line keeps a last backslash from escaping the quote."""
    text = re.sub("[\x00-\x1f\x7f]", lambda match: f"<U+{ord(match[0]):04X}>", name).replace('"', '\\"')
    text += " " * bool(re.fullmatch("(graph|node) *", text))  # names that dagitty refuses
    return '"' + text + "\\\n" * text.endswith("\\") + '"'

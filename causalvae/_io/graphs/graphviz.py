"""Graphviz: putting any name into DOT as text, and drawing DOT."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from causalvae._errors import InputError
from causalvae._io.files import NOT_IN_XML

DRAWINGS = (".svg", ".png", ".pdf")


def printable(text: str) -> str:
    """Text without the control characters that XML, and so SVG and GraphML, cannot hold."""
    return NOT_IN_XML.sub(lambda match: f"<U+{ord(match[0]):04X}>", text)


def quoted(text: str) -> str:
    """A DOT identifier, changed only where DOT cannot hold the text.

    A backslash at the end or before a quote is doubled. Graphviz takes a name that begins with % for one of its own
    and renumbers it, so a space goes in front.
    """
    text = re.sub(r"\A(?= *%)", " ", printable(text))
    return '"' + re.sub(r'(\\+)(?="|\n|\Z)', r"\1\1", text).replace('"', '\\"') + '"'


def unquoted(inside: str) -> str:
    """The text that `quoted` would put between the quotes in this way."""
    text = re.sub(r"\\.", lambda pair: {'\\"': '"', "\\\n": ""}.get(pair[0], pair[0]), inside, flags=re.S)
    return re.sub(r"\A (?= *%)", "", re.sub(r'(\\+)\1(?="|\n|\Z)', r"\1", text))


def label(text: str) -> str:
    """A DOT label that is drawn as it stands: no escapes, entities or markup."""
    escaped = printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + re.sub(r"\r\n?|\n", r"\\n", escaped) + '"'


def digraph(statements: Iterable[str]) -> str:
    return "digraph {\n" + "".join(f"  {line}\n" for line in statements) + "}\n"  # DoWhy refuses a graph with a name


def has_dot() -> bool:
    return shutil.which("dot") is not None


def require_dot(path: Path) -> None:
    if not has_dot():
        raise InputError(
            f"Drawing {path} needs Graphviz's dot program, which is not on PATH. Install Graphviz "
            "(apt install graphviz, brew install graphviz), or write .dot or .html instead."
        )


def render(source: str, suffix: str) -> bytes:
    import graphviz

    return graphviz.pipe("dot", suffix.lower().lstrip("."), source.encode(), quiet=True)

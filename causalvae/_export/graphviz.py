"""Graphviz: putting any name into DOT as text, and drawing DOT."""

import re
import shutil
from pathlib import Path

from causalvae._errors import InputError

DRAWINGS = (".svg", ".png", ".pdf")

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def printable(text: str) -> str:
    """Text without the control characters that XML, and so SVG and GraphML, cannot hold."""
    return _NOT_IN_XML.sub(lambda match: f"<U+{ord(match[0]):04X}>", text)


def quoted(text: str) -> str:
    """A DOT identifier. DOT cannot end one with a backslash or put one before a quote, so only those are doubled."""
    return '"' + re.sub(r'(\\+)(?="|\n|\Z)', r"\1\1", printable(text)).replace('"', '\\"') + '"'


def label(text: str) -> str:
    """A DOT label that is drawn as it stands: no escapes, entities or markup."""
    escaped = printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + re.sub(r"\r\n?|\n", r"\\n", escaped) + '"'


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

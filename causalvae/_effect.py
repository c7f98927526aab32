"""The public effect: the answer's figures, with its words and its files."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from causalvae._queries.effects import effect, text
from causalvae._scm.record import Record


@dataclass(frozen=True)
class Effect(effect.Effect):
    """The change in `outcome` when `cause` is set to `to` instead of `from_`, or per unit of it if those are None."""

    _record: Record | None = field(default=None, repr=False, compare=False)
    _inputs: tuple[str, ...] = field(default=(), repr=False, compare=False)  # the files that `save` may not replace

    @property
    def sentence(self) -> str:
        """The answer in words."""
        return text.sentence(self)

    def to_dict(self) -> dict[str, Any]:
        """What `causalvae effect --json` prints."""
        return super().to_dict() | {"sentence": self.sentence}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the format that the suffix names: .json, .html (a page to hand on), or a plot as .svg, .png or .pdf.

        An effect from `from_dict` has no result behind it, so its page has no graph.
        """
        from causalvae._io.pages.effect_page import save_effect

        save_effect(self._record, self._inputs, self, Path(path))

    def _lines(self) -> list[str]:
        return text.lines(self)

    def __str__(self) -> str:
        return "\n".join([*self._lines(), *(f"Note: {note}" for note in self.notes)])

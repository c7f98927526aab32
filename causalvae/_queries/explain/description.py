"""What changed in one column, in a few words."""

from functools import cached_property

import numpy as np

from causalvae._errors import joined, listed
from causalvae._queries.explain.blame import Blame
from causalvae._queries.explain.incident import Incident
from causalvae._queries.explain.normal import threshold
from causalvae._scm.mechanisms.sample import DOMAIN

_CLEAR = threshold(10)  # beside its clearest change, a column is described by what passes this


class Change:
    def __init__(self, blame: Blame, incident: Incident, node: int) -> None:
        self._blame, self._normal, self._incident = blame, blame.normal, incident
        variable = max(blame.members[node], key=lambda member: blame.finding(member).unusual)
        self._finding, self._law = blame.finding(variable), blame.law(variable)
        self._position, self._is_block = blame.normal.column_of(variable), len(blame.members[node]) > 1

    @cached_property
    def kinds(self) -> list[str]:
        """Keys of `Finding.scores`."""
        scores, segment = self._finding.scores, self._finding.segment
        if "new level" in scores:
            return ["new level"]
        kinds = [kind for kind, score in scores.items() if score > _CLEAR and kind not in ("outliers", "segment")]
        if segment:  # it also moves the mean, widens the spread, and is a response if its category is a parent
            others = set(self._finding.responding) - {segment.variable}
            return ["segment", "response"] if others and "response" in kinds else ["segment"]
        return kinds or [max(scores, key=scores.__getitem__)]

    @cached_property
    def segment(self) -> dict[str, list[str]] | None:
        if "segment" not in self.kinds or (found := self._finding.segment) is None:
            return None
        record = self._normal.record
        if found.variable == DOMAIN:
            return {record.settings.get("domain") or "domain": [record.domains[level] for level in found.levels]}
        name = record.columns[self._normal.column_of(found.variable)].name
        return {name: [self._level_name(found.variable, level) for level in found.levels]}

    @property
    def description(self) -> str:
        phrases = {
            "level": self._level,
            "segment": self._in_segment,
            "response": self._response,
            "new level": self._new_level,
            "spread": lambda: f"spread ×{round(self._finding.spread, 2):.3g}",
            "outliers": lambda: "a few extreme rows",
        }
        return "; ".join(phrases[kind]() for kind in self.kinds)

    def _level(self) -> str:
        if self._law.levels:
            return "mix of levels"
        return "level" if self._is_block else f"level {self._amount(self._blame.rows.mean_residual(self._law))}"

    def _in_segment(self) -> str:
        found = self._finding.segment
        assert found and self.segment
        ((column, levels),) = self.segment.items()
        where = f"where {column} is {' or '.join(levels)}"
        if self._is_block:
            return f"level, {where}"
        what = "level"
        if self._law.levels:
            what = f"share of {self._level_name(self._law.mechanism.child, self._shown_output)}"
        sign = 1 if self._shown_output == self._finding.output else -1
        return f"{what} {self._amount(sign * found.inside)} {where}, {self._amount(sign * found.outside)} elsewhere"

    def _response(self) -> str:
        parents = (self._blame.graph.names[self._normal.node_of[parent]] for parent in self._finding.responding)
        return f"response to {joined(list(dict.fromkeys(parents)))}"

    def _new_level(self) -> str:
        return f"new level {listed(sorted(set(self._incident.new_levels[self._position]) - {''}), most=3)}"

    @property
    def _shown_output(self) -> int:
        """Of two levels the user's second, as in the headline."""
        if self._law.levels != 2:
            return self._finding.output
        return int(self._user_level(self._law.mechanism.child, 1) == 1)

    def _amount(self, standard: float) -> str:
        if self._law.levels:
            return f"{100 * standard:+.1f} points"
        return f"{standard * self._normal.unit_of(self._position):+.3g}"

    def _user_level(self, variable: int, code: int) -> int:
        return int(self._normal.codec_of(variable).decode(np.array([[code]], float))[0, 0])

    def _level_name(self, variable: int, code: int) -> str:
        levels = self._normal.record.model_columns[self._normal.column_of(variable)].levels
        return levels[self._user_level(variable, code)] if code < len(levels) else "a new level"

"""A formula that makes one column from others: its value, and how it is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Form = Literal["sum", "product", "log", "exp", "share"]


@dataclass(frozen=True)
class Formula:
    """Columns are positions in the table. Unless it is `directed`, any of them may be the computed one."""

    form: Form
    target: int
    inputs: tuple[int, ...]  # of a share, the numerator comes first
    weights: tuple[float, ...]  # of a product, the powers
    constant: float  # added to a sum or a logarithm; otherwise a factor
    directed: bool = False

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.target, *self.inputs)

    @property
    def is_linear(self) -> bool:
        return self.form == "sum" or (self.form == "product" and self.weights == (1,))

    @property
    def is_whole(self) -> bool:
        return all(weight % 1 == 0 for weight in self.weights)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """`x` is rows × inputs."""
        weights = np.array(self.weights)
        match self.form:
            case "sum":
                return x @ weights + self.constant
            case "log":
                return np.log(x) @ weights + self.constant
            case "exp":
                return self.constant * np.exp(x @ weights)
            case "share":
                return self.constant * x[:, 0] / x.sum(axis=1)
        powers = [column ** abs(power) for column, power in zip(x.T, self.weights, strict=True)]
        above, below = (np.prod(np.compress(side, powers, axis=0), axis=0) for side in (weights > 0, weights < 0))
        return self.constant * above / below

    def text(self, names: Sequence[str]) -> str:
        terms = [(weight, repr(names[at])) for weight, at in zip(self.weights, self.inputs, strict=True)]
        factor = "" if self.constant == 1 else f"{self.constant:.6g} * "
        match self.form:
            case "sum":
                right = _sum_text([*terms, (self.constant, "")])
            case "log":
                right = _sum_text([(terms[0][0], f"log({terms[0][1]})"), (self.constant, "")])
            case "exp":
                right = f"{factor}exp({_sum_text(terms)})"
            case "share":
                right = f"{factor}{terms[0][1]} / ({_sum_text(terms)})"
            case "product":
                parts = [(power > 0, name + ("" if abs(power) == 1 else f"^{abs(power):.4g}")) for power, name in terms]
                above = factor + " * ".join(part for is_above, part in parts if is_above)
                right = " / ".join([above.removesuffix(" * ") or "1", *(part for up, part in parts if not up)])
        return f"{names[self.target]!r} = {right}"


def _sum_text(terms: list[tuple[float, str]]) -> str:
    text = ""
    for weight, name in sorted((term for term in terms if term[0]), key=lambda term: (not term[1], term[0] < 0)):
        size = "" if name and abs(weight) == 1 else f"{abs(weight):.6g}"
        text += f" {'+' if weight > 0 else '-'} {' * '.join(filter(None, [size, name]))}"
    return text.removeprefix(" +").strip()

"""The blame under each likely graph, and its average over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from causalvae._graph.dags import steps_to
from causalvae._queries.explain.blame import Blame
from causalvae._queries.explain.graphs import likely_graphs
from causalvae._queries.explain.shares import NINETY, Known, Movement, Share, shares_of_change

_TAIL = 0.05
_HALVINGS = 60
_WILD = 3.0  # times the change, left over


@dataclass(frozen=True, eq=False)
class Version:
    """What happened, if one graph is the right one."""

    blame: Blame
    chance: float
    steps: np.ndarray  # from each node to the target
    shares: dict[int, Share]
    notes: list[str]

    @cached_property
    def changed(self) -> list[int]:
        return self.blame.changed()

    @cached_property
    def origins(self) -> list[int]:
        """The changed nodes that reach the target."""
        return [node for node in self.changed if np.isfinite(self.steps[node])]


def versions(blame: Blame, goal: int | None, movement: Movement | None) -> list[Version]:
    """The likeliest first."""
    found, known = [], Known()
    for dag, chance in likely_graphs(blame, goal):
        own, notes = blame.under(dag), list[str]()
        steps = np.zeros(len(dag)) if goal is None else steps_to(goal, own.arrows())
        ancestors = [node for node in own.tested if np.isfinite(steps[node])]
        shares = shares_of_change(own, movement, ancestors, notes, known) if movement else {}
        found.append(Version(own, chance, steps, shares, notes))
    return without_the_wild(found, movement) if movement else found


def without_the_wild(found: list[Version], movement: Movement) -> list[Version]:
    """Undoing the changes must bring the target back towards normal. A mechanism that was refitted for a wrong graph,
    and then taken far outside the data, can send it anywhere, and one such share would swamp the average."""

    def left_over(version: Version) -> float:
        return movement.change - sum(share.amount for share in version.shares.values())

    kept = [own for own in found if abs(left_over(own)) <= _WILD * (abs(movement.change) + movement.error)] or found
    return [replace(own, chance=own.chance / sum(other.chance for other in kept)) for own in kept]


def chance_of(among: Sequence[Version]) -> float:
    return round(sum(version.chance for version in among), 3)


def averaged_share(node: int, among: Sequence[Version]) -> tuple[float, tuple[float, float]]:
    """The mean, and the 90% interval of the mixture. Where a graph does not blame the node, its share is nothing."""
    shares = [version.shares.get(node, Share(0, 0, 0)) for version in among]
    chances = np.array([version.chance for version in among])
    amounts, errors, unforeseen = np.array([(own.amount, own.error, own.unforeseen) for own in shares]).T
    # Each end is with or without the part that was not foreseen, whichever is the further out.
    low = _lower_end(amounts - np.maximum(unforeseen, 0), errors, chances)
    high = -_lower_end(np.minimum(unforeseen, 0) - amounts, errors, chances)
    mean = float(chances @ amounts)  # a rare graph that the interval leaves out can still pull this beyond it
    return mean, (min(low, mean) + 0.0, max(high, mean) + 0.0)


def _lower_end(means: np.ndarray, errors: np.ndarray, chances: np.ndarray) -> float:
    """By bisection, since a part without error makes the distribution jump."""
    ends = means - NINETY * errors
    low, high, exact = ends.min(), ends.max(), means[errors == 0]
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        below = np.where(errors > 0, ndtr((middle - means) / np.maximum(errors, 1e-300)), means <= middle)
        low, high = (low, middle) if chances @ below >= _TAIL - 1e-9 else (middle, high)
    return float(next((mean for mean in exact if low <= mean <= high), high))


def deciding_arrow(node: int, among: Sequence[Version]) -> tuple[int, int]:
    """The arrow that most sets the graphs that blame the node apart from the others. Of equals, one at the node."""
    chance = chance_of([version for version in among if node in version.origins])
    lead = sum(own.chance * ((node in own.origins) - chance) * own.blame.graph.dag for own in among)
    is_open = among[0].blame.graph.loose
    at_node = np.arange(len(is_open)) == node
    source, target = np.unravel_index(np.argmax(lead + 1e-6 * (at_node | at_node[:, None]) + is_open), is_open.shape)
    return int(source), int(target)

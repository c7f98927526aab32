"""Times to an event that some rows leave before seeing: Cox's model, and outcomes with the censoring taken out."""

from dataclasses import dataclass

import numpy as np

from causalvae._stats.groups import sums_by
from causalvae._stats.ranks import standardised

_MOST_TIMES = 400  # more are rounded to this many, which moves a hazard by about a thousandth
_MOST_INPUTS = 40  # those with the largest score statistics
_RIDGE, _MOST_STEPS = 4.0, 30  # a prior spread of 0.5 on the log hazard ratio of a standard deviation
_CLEAR = 2.5  # standard errors; a slope that is there by chance would be drawn into the times as if it were real
_LEAST_FOLLOWED = 0.02  # the chance of still being followed, whose inverse is a row's weight


@dataclass(frozen=True, eq=False)
class Hazards:
    """A row's chance of the event at a time, if it is still at risk, is `1 − (1 − baseline) ** relative`."""

    baseline: np.ndarray  # by time
    relative: np.ndarray  # by row

    def at(self, time: int) -> np.ndarray:
        return 1 - (1 - self.baseline[time]) ** self.relative


def _at_risk(last: np.ndarray, values: np.ndarray) -> np.ndarray:
    """At each time, the sum over the rows whose last time is that one or later."""
    return np.cumsum(sums_by(last, values)[::-1], axis=0)[::-1]


def cox(last: np.ndarray, event: np.ndarray, inputs: np.ndarray, ridge: float = _RIDGE) -> tuple[np.ndarray, ...]:
    """The log hazard ratios and their errors, with Breslow's rule for ties. `last` numbers each row's time from 0."""
    events, slopes = np.bincount(last, event), np.zeros(inputs.shape[1])
    for _ in range(_MOST_STEPS):
        relative = np.exp(np.clip(inputs @ slopes, -20, 20))
        total = _at_risk(last, relative)
        means = _at_risk(last, inputs * relative[:, None]) / total[:, None]
        expected = relative * np.cumsum(events / total)[last]
        covariance = np.linalg.inv(
            inputs.T * expected @ inputs - means.T * events @ means + ridge * np.eye(len(slopes))
        )
        step = covariance @ ((event - expected) @ inputs - ridge * slopes)
        largest = np.abs(step).max(initial=0)
        slopes += step / max(largest, 1)
        if largest < 1e-7:
            break
    return slopes, np.sqrt(covariance.diagonal())


def _hazards(last: np.ndarray, event: np.ndarray, inputs: np.ndarray, times: int, least_z: float = 0) -> Hazards:
    """A row whose `last` is −1 was never at risk. Inputs are dropped one by one until all reach `least_z`."""
    seen, baseline = last >= 0, np.zeros(times)
    if not event.any():
        return Hazards(baseline, np.ones(len(last)))
    last, event, inputs = last[seen], event[seen], standardised(inputs)
    at_risk = _at_risk(last, np.ones(len(last)))
    overall = np.bincount(last, event) / at_risk
    scores = np.abs((event - np.cumsum(overall)[last]) @ inputs[seen])
    inputs = inputs[:, np.argsort(-scores, kind="stable")[:_MOST_INPUTS]]
    slopes, errors = cox(last, event, inputs[seen])
    while (np.abs(slopes) < least_z * errors).any():
        inputs = np.delete(inputs, np.argmin(np.abs(slopes) / errors), axis=1)
        slopes, errors = cox(last, event, inputs[seen])
    relative = np.exp(np.clip(inputs @ slopes, -20, 20))
    # Breslow's baseline, in the form that is Kaplan and Meier's where there are no inputs.
    baseline[: len(overall)] = 1 - (1 - overall) ** (at_risk / _at_risk(last, relative[seen]))
    return Hazards(baseline, relative)


def _on_a_grid(time: np.ndarray, event: np.ndarray, until: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The times up to `until`, each row's place among them or one past the end, and whether its event is there."""
    beyond = time > until
    grid = np.unique(time[~beyond])
    if len(grid) > _MOST_TIMES:
        grid = np.unique(np.quantile(time[~beyond], np.linspace(0, 1, _MOST_TIMES), method="nearest"))
    return grid, np.where(beyond, len(grid), np.searchsorted((grid[1:] + grid[:-1]) / 2, time)), (event > 0) & ~beyond


def completed(time: np.ndarray, event: np.ndarray, inputs: np.ndarray, until: float) -> np.ndarray:
    """Each row's time before the event, up to `until`. The rest of a censored time is drawn from Cox's model.

    Unlike the values of `uncensored`, these spread as true times do, whatever the censoring follows.
    """
    grid, last, event = _on_a_grid(time, event, until)
    ends = _hazards(last, event, inputs, len(grid) + 1, _CLEAR)
    spent = -np.cumsum(np.log(np.maximum(1 - ends.baseline, 1e-300)))
    luck = np.empty(len(time))  # dealt out by value, so that the order of the rows changes nothing
    luck[np.lexsort([ends.relative.round(8), event, time])] = np.random.default_rng(0).exponential(size=len(time))
    drawn = np.searchsorted(spent[:-1], spent[last] + luck / ends.relative)
    return np.where(event, time, np.append(grid, until)[drawn])


def uncensored(
    time: np.ndarray, event: np.ndarray, inputs: np.ndarray, until: float, marks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's time before the event up to `until`, and whether it is still free of it at each of `marks`.

    Where nothing is censored these are the plain values. Otherwise they have the same mean as those, given `inputs`,
    if the model of the event or that of the censoring is right (Rubin and van der Laan 2007).
    """
    grid, last, event = _on_a_grid(time, event, until)
    left = ~event & (last < len(grid))
    ends = _hazards(last, event, inputs, len(grid) + 1)
    leaves = _hazards(last - event, left, inputs, len(grid) + 1)  # at a tie, the event comes first
    free, followed = np.ones(len(time)), np.ones(len(time))
    spans = np.diff([0, *grid, until])
    restricted, curve = spans[0] * free, np.ones((len(marks), len(time)))
    marked = np.searchsorted(grid, marks, side="right") - 1
    for now in range(len(grid)):
        hazard = ends.at(now)
        surprise = (event & (last == now)) - (last >= now) * hazard
        free = free * (1 - hazard) - surprise / np.maximum(followed, _LEAST_FOLLOWED)
        followed *= 1 - leaves.at(now)
        restricted += spans[now + 1] * free
        curve[marked == now] = free
    return restricted, curve.T

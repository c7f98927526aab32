"""An effect in words: its opening sentence, and the lines that the terminal and the pages show."""

import math
from itertools import pairwise
from typing import Any

from causalvae._errors import counted
from causalvae._queries.effects.effect import ESTIMATORS, Effect, Reported, Span, signed, spelled

_PATHS_SHOWN = 4
_COLUMNS_SHOWN = 20


def risk_level(effect: Effect) -> str | None:
    """Of a yes/no outcome, the level whose risk is reported: the second."""
    figure = effect.total_range or effect.total
    return list(figure)[1] if isinstance(figure, dict) and len(figure) == 2 else None


def as_risk(effect: Effect, figure: Any) -> Any:
    """A yes/no outcome's figure for its second level alone. Any other stays as it is."""
    return _at(figure, risk_level(effect))


def main_level(effect: Effect) -> str | None:
    """Of an outcome that is a category, the one level to report: the second of two, or else the most changed."""
    if not isinstance(totals := effect.total, dict):
        return None
    return risk_level(effect) or max(totals, key=lambda level: abs(totals[level]))


def at_main_level(effect: Effect, figure: Any) -> Any:
    return _at(figure, main_level(effect))


def _at(figure: Any, level: str | None) -> Any:
    return figure[level] if level is not None and isinstance(figure, dict) else figure


def _change(effect: Effect) -> str:
    cause, unit = effect.labels.get(effect.cause, effect.cause), effect.units.get(effect.cause)
    if effect.from_ is None:
        return f"raising {cause} by 1 {unit}" if unit else f"raising {cause} by one unit"
    return f"setting {cause} to {spelled(effect.to)} instead of {spelled(effect.from_)}"


def heading(effect: Effect) -> str:
    what = effect.outcome
    if (level := risk_level(effect)) is not None:
        what = f"the risk that {effect.outcome} is {level}"
    elif isinstance(effect.total_range or effect.total, dict):
        what = f"the probability of each level of {effect.outcome}"
    parts = [f"Change in {what} from {_change(effect)}", effect.scope]
    if effect.horizon is not None:
        when = f"{counted(effect.horizon, 'step')} later if it is held" if effect.horizon else "in the same step"
        parts.append(f"{when} (a step is {effect.step})")
    return ", ".join(filter(None, parts))


def sentence(effect: Effect) -> str:
    """How much, from what level, for whom and how sure."""
    change, outcome = _change(effect), effect.labels.get(effect.outcome, effect.outcome)
    if effect.total is None or _is_endless(effect.total_interval):
        return f"These data cannot tell what {change} does to {outcome}."
    if effect.estimator == "graph":
        return f"By what you gave as known, {change} does not change {outcome}."
    unit = f" {effect.units[effect.outcome]}" if effect.outcome in effect.units else ""
    if (level := main_level(effect)) is not None:
        outcome, unit = f"the chance that {outcome} is {level}", " percentage points"
    total, interval = at_main_level(effect, effect.total), at_main_level(effect, effect.total_interval)
    if interval is not None and interval[0] <= 0 <= interval[1]:
        verb, caveat = "changes", " There may be no effect at all."
    else:  # the verb carries the sign
        verb, caveat = "raises" if total > 0 else "lowers", ""
        total, interval = abs(total), interval and sorted(map(abs, interval))
    text = f"{change[0].upper()}{change[1:]} {verb} {outcome} by {_number(effect, total)}{unit}"
    if interval is not None:
        text += f" ({effect.percent} interval {_number(effect, interval[0])} to {_number(effect, interval[1])})"
    clauses = [text + _when(effect), _from_baseline(effect, unit), effect.scope]
    return f"{', '.join(filter(None, clauses))}.{caveat}"


def _when(effect: Effect) -> str:
    if not (effect.horizon and effect.course and effect.course[0] is not None):
        return ""
    when = "after" if "--horizon" in effect.arguments else "in the long run, after"
    at_once = _number(effect, effect.course[0])
    return f" {when} {_duration(effect.horizon, effect.step or '')}; the change at once is {at_once}"


def _from_baseline(effect: Effect, unit: str) -> str:
    if effect.baseline is None:
        return ""
    baseline = _number(effect, effect.baseline)
    return f"from an average of {baseline}{unit}" if main_level(effect) is None else f"from {baseline}%"


def _is_endless(interval: Span | None) -> bool:
    spans = interval.values() if isinstance(interval, dict) else [interval or (0, 0)]
    return any(low == -math.inf and high == math.inf for low, high in spans)


def _duration(steps: int, step: str) -> str:
    """`step` is such as "1 month" or "7 days"."""
    count, _, unit = step.partition(" ")
    if count == "1":
        return counted(steps, unit or "step")
    return f"{counted(steps, 'step')} of {step}"


def _number(effect: Effect, figure: Any) -> str:
    """For a sentence, in which a chance is in percent."""
    value = figure if main_level(effect) is None else 100 * at_main_level(effect, figure)
    return f"{value:,.0f}" if 99.5 <= abs(value) < 1e9 else f"{value:.3g}"


def lines(effect: Effect) -> list[str]:
    parts = {
        "total" if risk_level(effect) is None else "risk difference": _figures(effect, effect.total),
        "range": _figures(effect, effect.total_range) if effect.undecided or effect.total is None else [],
        f"{effect.percent} interval": _figures(effect, effect.total_interval),
        "risk ratio": risk_ratio(effect),
        **{name: with_interval(effect, part) for name, part in effect.parts.items()},
        "design": [f"{effect.design}. {effect.assumption}"] if effect.design else [],
        "adjusted for": [", ".join(_shortened(effect.adjusted_for, _COLUMNS_SHOWN)) or "nothing"],
        "undecided": _undecided(effect),
        **_on_paths(effect),
        "mean outcome": [f"at {spelled(at)}: {spelled(mean)}" for at, mean in effect.curve],
        **_over_time(effect),
        **_on_rows(effect),
        **{label: [text] for label, text in checks(effect).items()},
    }
    labelled = (
        (label if not place else "", text) for label, texts in parts.items() for place, text in enumerate(texts)
    )
    return [sentence(effect), *(f"  {label:<15} {text}" for label, text in labelled)]


def _undecided(effect: Effect) -> list[str]:
    texts = [
        f"{own.column}: about {amounts(effect, own.if_before)} if it came before {effect.cause}, "
        f"{amounts(effect, own.if_after)} if after"
        for own in effect.undecided
    ]
    return [*texts, "say which with --before COL or --after COL"] if texts else []


def _on_paths(effect: Effect) -> dict[str, list[str]]:
    direct = _figures(effect, effect.direct_range or effect.direct)
    if effect.direct_range is None and all(len(path) > 2 for path in effect.paths):
        direct = ["no such edge was kept"]
    paths = _shortened([path_text(effect, path) for path in effect.paths], _PATHS_SHOWN)
    is_mediated = any(len(path) > 2 for path in effect.paths) and not effect.parts
    return {"direct": direct, "paths": paths} if is_mediated else {"paths": paths}


def _over_time(effect: Effect) -> dict[str, list[str]]:
    """At steps that lie about evenly on a logarithmic scale."""
    steps = {round((effect.horizon + 1) ** (place / 8)) - 1 for place in range(9)} if effect.horizon else set()
    reported = {step: Reported(effect.course[step], effect.course_interval[step], 0) for step in sorted(steps)}
    return {f"at step {step}": with_interval(effect, own) for step, own in reported.items()}


def _on_rows(effect: Effect) -> dict[str, list[str]]:
    groups = [
        f"{name}: {text}, {group.rows:,} rows"
        for name, group in effect.subgroups.items()
        for text in with_interval(effect, group)
    ]
    if effect.subgroups_p is not None:
        groups.append(f"test of equal effects: p = {effect.subgroups_p:.2g}")
    rows = f", on {effect.estimates['robust'].rows:,} rows" if "robust" in effect.estimates else ""
    crude, line = (
        with_interval(effect, effect.estimates[name]) if name in effect.estimates else [] for name in ("crude", "line")
    )
    return {
        "estimator": [ESTIMATORS[effect.estimator] + rows],
        "unadjusted": crude,
        "if a line": line,
        f"by {effect.by}": groups,
    }


def with_interval(effect: Effect, reported: Reported) -> list[str]:
    """One text, or one for each level of the outcome."""

    def text(total: float | None, interval: tuple[float, float] | None) -> str:
        if interval is None:
            return "no estimate" if total is None else signed(total)
        return f"{'open' if total is None else signed(total)} ({signed(interval)})"

    total, interval = as_risk(effect, reported.total), as_risk(effect, reported.interval)
    if isinstance(levels := total or interval, dict):
        return [f"{level}: {text(total and total[level], interval and interval[level])}" for level in levels]
    return [text(total, interval)]


def checks(effect: Effect) -> dict[str, str]:
    found, overlap = dict(effect.checks), effect.overlap
    if stage := effect.first_stage:
        slope = "" if stage.slope is None else f", slope {signed(stage.slope)}"
        found["first stage"] = f"F = {stage.f:,.1f} for {stage.instrument}{slope}{' (weak)' if stage.weak else ''}"
    if overlap and effect.adjusted_for and overlap.propensity and overlap.arm_rows and overlap.effective_rows:
        found["overlap"] = (
            "the two groups have {:,} and {:,} rows, worth {:,.0f} and {:,.0f} after weighting; ".format(
                *overlap.arm_rows, *overlap.effective_rows
            )
            + f"{overlap.trimmed:,} were left out for having no match"
        )
    elif overlap and effect.adjusted_for:
        found["overlap"] = f"adjusting leaves {overlap.variance_left:.0%} of the variance of {effect.cause}"
    if effect.balance:
        before = max(effect.balance, key=lambda line: abs(line.before))
        after = max(effect.balance, key=lambda line: abs(line.after))
        found["balance"] = (
            f"largest {imbalance(effect)} {abs(before.before):.2f} before ({before.column}), "
            f"{abs(after.after):.2f} after ({after.column})"
        )
    if effect.sensitivity:
        found["sensitivity"] = str(effect.sensitivity)
    if effect.instruments and effect.hidden and not effect.first_stage:
        found["instruments"] = f"the graph offers {', '.join(effect.instruments)}, unless it missed a weak edge"
    return found


def imbalance(effect: Effect) -> str:
    return "standardised difference" if effect.estimator == "aipw" else "correlation"


def path_text(effect: Effect, path: list[str]) -> str:
    return path[0] + "".join(f" {'--' if [a, b] in effect.open_steps else '->'} {b}" for a, b in pairwise(path))


def risk_ratio(effect: Effect) -> list[str]:
    if not effect.risk_ratio:
        return []
    interval = " ({:.3g} to {:.3g})".format(*effect.risk_ratio_interval) if effect.risk_ratio_interval else ""
    return [f"{effect.risk_ratio:.3g}{interval}"]


def _shortened(texts: list[str], most: int) -> list[str]:
    return texts if len(texts) <= most + 1 else [*texts[:most], f"and {len(texts) - most} more"]


def amounts(effect: Effect, figure: Any) -> str:
    return ", ".join(_figures(effect, figure))


def _figures(effect: Effect, figure: Any) -> list[str]:
    if isinstance(figure := as_risk(effect, figure), dict):
        return [f"{level}: {signed(value)}" for level, value in figure.items()]
    return [] if figure is None else [signed(figure)]

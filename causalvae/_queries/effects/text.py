"""An effect in words: its opening sentence, and the lines that the terminal and the pages show."""

import math
from itertools import pairwise
from typing import Any

from causalvae._errors import counted
from causalvae._queries.effects.effect import ESTIMATORS, Effect, Reported, Span, signed, spelled

_PATHS_SHOWN = 4
_COLUMNS_SHOWN = 20


def told_level(effect: Effect) -> str | None:
    """Of a yes/no outcome, the level that is told."""
    figure = effect.total_range or effect.total
    return list(figure)[1] if isinstance(figure, dict) and len(figure) == 2 else None


def told(effect: Effect, figure: Any) -> Any:
    level = told_level(effect)
    return figure[level] if level is not None and isinstance(figure, dict) else figure


def _change(effect: Effect) -> str:
    cause, unit = effect.labels.get(effect.cause, effect.cause), effect.units.get(effect.cause)
    if effect.from_ is None:
        return f"raising {cause} by 1 {unit}" if unit else f"raising {cause} by one unit"
    return f"setting {cause} to {spelled(effect.to)} instead of {spelled(effect.from_)}"


def heading(effect: Effect) -> str:
    what = effect.outcome
    if (level := told_level(effect)) is not None:
        what = f"the risk that {effect.outcome} is {level}"
    elif isinstance(effect.total_range or effect.total, dict):
        what = f"the probability of each level of {effect.outcome}"
    parts = [f"Change in {what} from {_change(effect)}", effect.scope]
    if effect.horizon is not None:
        when = f"{counted(effect.horizon, 'step')} later if it is held" if effect.horizon else "in the same step"
        parts.append(f"{when} (a step is {effect.step})")
    return ", ".join(filter(None, parts))


def sentence(effect: Effect) -> str:
    """How much, from what level, for whom and how sure. Of an outcome with many levels, it tells the most changed."""
    change, outcome = _change(effect), effect.labels.get(effect.outcome, effect.outcome)
    if effect.total is None or _is_endless(effect.total_interval):
        return f"These data cannot tell what {change} does to {outcome}."
    if effect.estimator == "graph":
        return f"By what you gave as known, {change} does not change {outcome}."
    level, unit = told_level(effect), f" {effect.units[effect.outcome]}" if effect.outcome in effect.units else ""
    if isinstance(totals := effect.total, dict):
        level = level or max(totals, key=lambda own: abs(totals[own]))
        outcome, unit = f"the chance that {outcome} is {level}", " percentage points"

    def pick(figure: Any) -> Any:
        return figure[level] if isinstance(figure, dict) else figure

    def number(value: float) -> str:
        return _rounded(value if level is None else 100 * value)

    total, interval, baseline = map(pick, (effect.total, effect.total_interval, effect.baseline))
    is_clear = interval is None or not interval[0] <= 0 <= interval[1]
    verb = "changes" if not is_clear else "raises" if total > 0 else "lowers"
    text = f"{change[0].upper()}{change[1:]} {verb} {outcome} by {number(abs(total) if is_clear else total)}{unit}"
    if interval is not None:
        low, high = sorted(map(abs, interval)) if is_clear else interval
        text += f" ({effect.percent} interval {number(low)} to {number(high)})"
    if effect.horizon and effect.course and effect.course[0] is not None:
        when = "after" if "--horizon" in effect.arguments else "in the long run, after"
        text += f" {when} {_duration(effect.horizon, effect.step or '')}; the change at once is"
        text += f" {number(pick(effect.course[0]))}"
    if baseline is not None:
        text += f", from an average of {number(baseline)}{unit}" if level is None else f", from {number(baseline)}%"
    if effect.scope:
        text += f", {effect.scope}"
    return f"{text}." if is_clear else f"{text}. There may be no effect at all."


def _is_endless(interval: Span | None) -> bool:
    spans = interval.values() if isinstance(interval, dict) else [interval or (0, 0)]
    return any(low == -math.inf and high == math.inf for low, high in spans)


def _duration(steps: int, step: str) -> str:
    """`step` is such as "1 month" or "7 days"."""
    count, _, unit = step.partition(" ")
    if count == "1":
        return counted(steps, unit or "step")
    return f"{counted(steps, 'step')} of {step}"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 99.5 <= abs(value) < 1e9 else f"{value:.3g}"


def lines(effect: Effect) -> list[str]:
    parts = {
        "total" if told_level(effect) is None else "risk difference": _figures(effect, effect.total),
        "range": _figures(effect, effect.total_range) if effect.undecided or effect.total is None else [],
        f"{effect.percent} interval": _figures(effect, effect.total_interval),
        "risk ratio": [_ratio(effect.risk_ratio, effect.risk_ratio_interval)] if effect.risk_ratio else [],
        **{name: with_interval(effect, part) for name, part in effect.parts.items()},
        "design": [f"{effect.design}. {effect.assumption}"] if effect.design else [],
        "adjusted for": [_shortened(effect.adjusted_for, _COLUMNS_SHOWN, ", ") or "nothing"],
        "undecided": undecided(effect),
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


def undecided(effect: Effect) -> list[str]:
    def about(figure: Any) -> str:
        return ", ".join(_figures(effect, figure))

    texts = [
        f"{own.column}: about {about(own.if_before)} if it came before {effect.cause}, {about(own.if_after)} if after"
        for own in effect.undecided
    ]
    return [*texts, "say which with --before COL or --after COL"] if texts else []


def _on_paths(effect: Effect) -> dict[str, list[str]]:
    direct = _figures(effect, effect.direct_range or effect.direct)
    if effect.direct_range is None and all(len(path) > 2 for path in effect.paths):
        direct = ["no such edge was kept"]
    paths = _shortened([path_text(effect, path) for path in effect.paths], _PATHS_SHOWN, "\0").split("\0")
    is_mediated = any(len(path) > 2 for path in effect.paths) and not effect.parts
    return ({"direct": direct} if is_mediated else {}) | ({"paths": paths} if effect.paths else {})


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
    crude = with_interval(effect, effect.estimates["crude"]) if "crude" in effect.estimates else []
    return {"estimator": [ESTIMATORS[effect.estimator] + rows], "unadjusted": crude, f"by {effect.by}": groups}


def with_interval(effect: Effect, reported: Reported) -> list[str]:
    """One text, or one for each level of the outcome."""

    def text(total: float | None, interval: tuple[float, float] | None) -> str:
        if interval is None:
            return "no estimate" if total is None else signed(total)
        return f"{'open' if total is None else signed(total)} ({signed(interval)})"

    total, interval = told(effect, reported.total), told(effect, reported.interval)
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


def _ratio(ratio: float, interval: tuple[float, float] | None) -> str:
    return f"{ratio:.3g}" if interval is None else "{:.3g} ({:.3g} to {:.3g})".format(ratio, *interval)


def _shortened(texts: list[str], most: int, joiner: str) -> str:
    return joiner.join(texts if len(texts) <= most + 1 else [*texts[:most], f"and {len(texts) - most} more"])


def _figures(effect: Effect, figure: Any) -> list[str]:
    if isinstance(figure := told(effect, figure), dict):
        return [f"{level}: {signed(value)}" for level, value in figure.items()]
    return [] if figure is None else [signed(figure)]

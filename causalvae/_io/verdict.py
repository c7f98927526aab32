"""What `fit` found about a graph, in words for the terminal, the notebook and the report, and as JSON."""

from dataclasses import asdict
from typing import Any

from causalvae._errors import counted, joined
from causalvae._io.names import plain_name
from causalvae._scm.checks.verdict import MOST_MISSING, Finding, Verdict
from causalvae._scm.record import Record

_MOST_NAMED = 8


def outcome(record: Record) -> str | None:
    """The answer, and how far it goes."""
    if (verdict := record.verdict) is None:
        return None
    sentences = [_answer(record, verdict)]
    if verdict.contradicted and record.dependent_rows:
        sentences.append("Rows that are not independent can cause this by themselves.")
    if verdict.untested:
        sentences.append(f"There are too few rows for {counted(verdict.untested, 'further test')}.")
    return " ".join(sentences)


def _answer(record: Record, verdict: Verdict) -> str:
    tests = f"{counted(verdict.tests, 'test')} on {counted(verdict.rows, 'row')}"
    if verdict.contradicted:
        count, worst = counted(len(verdict.missing), "edge"), verdict.missing[0]
        if len(verdict.missing) >= MOST_MISSING:
            count = f"at least {count}"
        return (
            f"The data contradict the graph: it lacks {count} ({tests}). Above all, {plain_name(record, worst.source)} "
            f"and {worst.target} share {worst.strength:.0%} of the variation that it puts down to chance."
        )
    if verdict.tests:
        return (
            f"The data do not contradict the graph: {tests} found no missing edge. "
            f"One that accounts for under {verdict.faintest:.0%} of a column's variation could go unnoticed."
        )
    if verdict.untested:
        return "The graph could not be tested."
    return "The graph cannot be tested: it allows every column to be related to every other."


def arrow(record: Record, finding: Finding) -> str:
    return f"{plain_name(record, finding.source)} {'--' if finding.either_way else '->'} {finding.target}"


def details(record: Record) -> list[str]:
    if (verdict := record.verdict) is None:
        return []
    lines = []
    if verdict.missing:
        sized = [f"{arrow(record, each)} (strength {each.strength:.3f})" for each in verdict.missing]
        lines.append(
            f"Missing, worst first: {joined(sized, _MOST_NAMED)}. "
            "A hidden common cause, or a reversed arrow nearby, would look the same."
        )
    if verdict.needless:
        lines.append(
            f"Not needed by the data: {joined([arrow(record, each) for each in verdict.needless], _MOST_NAMED)}. "
            "They stay in the model, and may be real but too weak to show."
        )
    if verdict.reversible:
        lines.append(
            f"Reversible: {joined([' -> '.join(pair) for pair in verdict.reversible], _MOST_NAMED)}. "
            "Each would pass these tests the other way round too, so its direction rests on you."
        )
    return lines


def to_json(verdict: Verdict) -> dict[str, Any]:
    findings = {"missing": verdict.missing, "needless": verdict.needless}
    return {
        "contradicted": verdict.contradicted,
        **{kind: [[each.source, each.target] for each in found] for kind, found in findings.items()},
        "tests": verdict.tests,
        "untested": verdict.untested,
        "reversible": verdict.reversible,
        "findings": [{"kind": kind, **asdict(each)} for kind, found in findings.items() for each in found],
    }

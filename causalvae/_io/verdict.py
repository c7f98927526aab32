"""What `fit` found about a graph, in words for the terminal, the notebook and the report, and as JSON."""

from dataclasses import asdict
from typing import Any

from causalvae._errors import counted, joined
from causalvae._scm.checks.verdict import MOST_MISSING, Finding, Verdict
from causalvae._scm.record import Record

_MOST_NAMED = 12


def outcome(record: Record) -> str | None:
    if (verdict := record.verdict) is None:
        return None
    tests = f"{counted(verdict.tests, 'test')} on {counted(verdict.rows, 'row')}"
    if verdict.contradicted:
        at_least = "at least " * (len(verdict.missing) >= MOST_MISSING)
        text = f"The data contradict the graph: it lacks {at_least}{counted(len(verdict.missing), 'edge')} ({tests})."
        text += " Rows that are not independent can cause this by themselves." * bool(record.dependent_rows)
    elif verdict.tests:
        text = f"The data do not contradict the graph: {tests} found no missing edge."
        text += f" One of strength under about {verdict.faintest:.2f} could go unnoticed."
    elif verdict.untested:
        text = "The graph could not be tested."
    else:
        text = "The graph cannot be tested: it implies no independence among the columns."
    return text + f" There are too few rows to test {counted(verdict.untested, 'implied independence')}." * bool(
        verdict.untested
    )


def arrow(finding: Finding) -> str:
    return f"{finding.source} {'--' if finding.either_way else '->'} {finding.target}"


def details(record: Record) -> list[str]:
    if (verdict := record.verdict) is None:
        return []
    lines = []
    if verdict.missing:
        sized = [f"{arrow(each)} (strength {each.strength:.3f})" for each in verdict.missing]
        lines.append(
            f"Missing, worst first: {joined(sized, _MOST_NAMED)}. "
            "A hidden common cause, or a reversed arrow nearby, would look the same."
        )
    if verdict.needless:
        lines.append(
            f"Not needed by the data: {joined([arrow(each) for each in verdict.needless], _MOST_NAMED)}. "
            "They stay in the model, and may be real but too weak to show."
        )
    if verdict.reversible:
        lines.append(
            f"Reversible: {joined([' -> '.join(pair) for pair in verdict.reversible], _MOST_NAMED)}. "
            "Each points the other way in a graph with the same independences, so its direction rests on you."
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

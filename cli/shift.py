"""causalvae shift"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from causalvae._errors import InputError
from causalvae._settings import COLUMNS, READING, Settings

from . import options
from .options import option

if TYPE_CHECKING:
    from causalvae._queries.distances import Pair
    from causalvae._queries.transfer import Transfer

EXAMPLES = """
causalvae shift data.csv --domain hospital
causalvae shift 2023.csv 2024.csv --json
causalvae shift data.csv --domain hospital --label outcome --reference north -o predicted.csv
"""

_LABELS = "Predicting a label in the other domains, with DANN"


@options.with_settings(options.in_panels(COLUMNS, READING))
def shift(
    data: Annotated[
        list[str], typer.Argument(metavar="DATA...", help="A table, or one file per domain.", show_default=False)
    ],
    domain: Annotated[str | None, option(metavar="COL", help="The column that names each row's domain.")] = None,
    as_json: options.AsJson = False,
    seed: options.Seed = 0,
    quiet: Annotated[bool, option("--quiet", "-q", help="No progress.")] = False,
    label: Annotated[str | None, option(metavar="COL", help="The category to predict.", panel=_LABELS)] = None,
    reference: Annotated[
        str | None, option(metavar="DOMAIN", help="The domain whose labels are trained on.", panel=_LABELS)
    ] = None,
    output: Annotated[
        Path | None,
        option("--output", "-o", metavar="FILE", help="Write the other domains' rows with predictions.", panel=_LABELS),
    ] = None,
    beta: Annotated[
        float | None,
        option(metavar="X", help="Your bound on the summed risks of the best classifier for both.", panel=_LABELS),
    ] = None,
    device: Annotated[str | None, option(metavar="auto|cpu|cuda", help="Where torch trains.", panel=_LABELS)] = None,
    **given: Any,
) -> None:
    """Measure how far apart domains are, and carry a label from one to the others.

    In --json, each of the pairs has a_distance, columns, not_compared and chance, under which a distance is no evidence
    of a shift. With --label, bounds holds Ben-David's bound for each domain.
    """
    from causalvae._io.files import TABLE_SUFFIXES, check_output, write_table
    from causalvae._queries.distances import load_domains, pair_distances
    from causalvae._queries.transfer import transfer_labels, with_predictions

    from .console import out, plain, print_notes, print_written, progress

    _check_label_options(label, reference, beta, {"-o": output, "--beta": beta, "--device": device})
    if output:
        check_output(output, TABLE_SUFFIXES, data)
    settings = Settings(**given, domain=domain, reference=reference, seed=seed, device=device or "auto")
    table, frame = load_domains(data, settings, label)

    transfers: list[Transfer] = []
    with progress(quiet) as report:
        if label is not None:
            transfers, probabilities = transfer_labels(
                table, label, beta=beta or 0, seed=seed, device=settings.device, report=report
            )
            if output:
                write_table(with_predictions(table, frame, label, probabilities, files=domain is None), output)
        pairs = pair_distances(table, label, seed, report)

    if as_json:
        print(json.dumps(_as_json(pairs, transfers, beta) | {"notes": table.notes}, indent=2))
    else:
        lines = [line for transfer in transfers for line in _bound_lines(transfer, table.domains[0], beta)]
        for line in [*_pair_lines(pairs), *lines]:
            out.print(plain(line))
    print_notes(table.notes)
    if output and not quiet:
        print_written([output])


def _check_label_options(label: str | None, reference: str | None, beta: float | None, others: dict[str, Any]) -> None:
    for flag, value in others.items():
        if label is None and value is not None:
            raise InputError(f"{flag} is for predicting a label. Add --label COL --reference DOMAIN, or drop it.")
    if label is not None and reference is None:
        raise InputError("--label needs --reference DOMAIN: the domain whose labels are trained on.")
    if beta is not None and not 0 <= beta <= 2:
        raise InputError(f"--beta is a sum of two risks, from 0 to 2, not {beta}.")


def _pair_lines(pairs: "list[Pair]") -> list[str]:
    from rich.cells import cell_len

    from causalvae._errors import joined

    width = max(cell_len(pair.a + pair.b) for pair in pairs)
    lines = ["A-distance (0 for alike, 2 for separable), and the columns that differ most on their own:"]
    for pair in sorted(pairs, key=lambda pair: -(pair.a_distance or 0)):
        behind = ", ".join(f"{column.column} {column.a_distance:.2f}" for column in pair.columns[:5])
        if pair.a_distance is None:
            figures = "no column in common"
        else:
            unexplained = "within chance" if pair.a_distance <= pair.chance else "no single column stands out"
            figures = f"{pair.a_distance:.2f}  {behind or unexplained}"
            figures += f" (not compared: {joined(pair.not_compared, 3)})" if pair.not_compared else ""
        lines.append(f"  {pair.a} and {pair.b}{' ' * (width - cell_len(pair.a + pair.b))}  {figures}")
    return lines


def _bound_lines(transfer: "Transfer", reference: str, beta: float | None) -> list[str]:
    bound = transfer.bound
    verdict = "vacuous, since no risk exceeds 1" if bound.vacuous else "with probability 0.95"
    terms = [
        (bound.source_risk, f"source risk, on held-out rows of {reference}"),
        (bound.risk_sampling, "its sampling error"),
        (bound.divergence, "divergence: the A-distance of DANN's features"),
        (bound.divergence_sampling, "its sampling error"),
        (bound.beta, "beta" if beta is not None else "beta, at its best; only you can give it, with --beta"),
        (bound.total, f"bound on the risk in {transfer.domain}: {verdict}"),
    ]
    lines = ["", f"From {reference} to {transfer.domain}:", *(f"  {value:6.3f}  {name}" for value, name in terms)]
    if transfer.accuracy is not None:
        lines.append(
            f"Accuracy on the labels of {transfer.domain}, which training did not use: {transfer.accuracy:.3f}"
        )
    return lines


def _as_json(pairs: "list[Pair]", transfers: "list[Transfer]", beta: float | None) -> dict[str, Any]:
    bounds = {"bounds": [_bound_json(transfer, beta) for transfer in transfers]} if transfers else {}
    return {"pairs": list(map(asdict, pairs)), **bounds}


def _bound_json(transfer: "Transfer", beta: float | None) -> dict[str, Any]:
    bound = transfer.bound
    figures = {**asdict(bound), "beta": beta, "total": bound.total, "vacuous": bound.vacuous}
    return {"domain": transfer.domain, **figures, "accuracy": transfer.accuracy}

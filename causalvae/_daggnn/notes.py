"""What the user should know about how a graph was learned."""

_LISTED = 8


def notes_on(
    rows_used: int, rows: int, floor: float, twins: list[tuple[str, str]], proxies: list[tuple[str, list[str]]]
) -> tuple[str, ...]:
    notes = []
    if rows_used < rows:
        notes.append(f"The mechanisms and strengths were fitted on a random {rows_used:,} of the {rows:,} rows.")
    if floor >= 0.005:
        notes.append(
            "The model does not fit this table exactly, and what it misses looks like weak edges. So edges with a "
            f"strength under {floor:.2f} were left out; --min-strength sets another floor."
        )
    if twins:
        listed = "; ".join(f"{one!r} and {other!r}" for one, other in twins[:_LISTED])
        more = f"; and {len(twins) - _LISTED} more pairs" if len(twins) > _LISTED else ""
        notes.append(
            f"These columns have the same causes and still move together: {listed}{more}. A shared disturbance is more "
            "likely than a direct effect, so no edge was drawn; --require adds one."
        )
    notes += [
        f"{', '.join(map(repr, members))} behave like noisy readings of one quantity, so the data cannot say which of "
        f"them drives the rest or acts on other columns. The graph guesses {source!r}; --require overrules that."
        for source, members in proxies[:_LISTED]
    ]
    return tuple(notes)

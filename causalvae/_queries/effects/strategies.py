"""The ways to identify an effect. A new one is a file with a function like these, and one line here."""

from collections.abc import Callable

from causalvae._queries.effects import back_door, front_door, instrument, joint, mediation, over_time
from causalvae._queries.effects.designs import discontinuity, policy, survival
from causalvae._queries.effects.identification import Identification
from causalvae._queries.effects.query import Query

# Each gives None where it does not apply, and the first that applies is taken.
STRATEGIES: tuple[Callable[[Query], Identification | None], ...] = (
    # What an option asks for, or knowledge rules out.
    instrument.identify,
    joint.identify,
    mediation.identify,
    back_door.ruled_out,
    # What the table shows.
    policy.identify,
    discontinuity.identify,
    # What the graph says.
    over_time.identify,
    front_door.identify,
)


def identify(query: Query) -> Identification:
    return survival.identify(query, _first_that_applies) or _first_that_applies(query)


def _first_that_applies(query: Query) -> Identification:
    return next(filter(None, (strategy(query) for strategy in STRATEGIES)), None) or back_door.identify(query)

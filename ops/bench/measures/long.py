"""CPU a turn in one long run, on one worker."""

from measures import Plan, Trials, side_by_side
from script import Script

ROUNDS = 1
# Temporal's history holds the whole conversation again for each request, and would pass its limit of 50 MB.
CONTESTANTS = ("turnkeeper", "dbos", "plain")
ON_REQUEST = ("dbos_queue",)


def trials(plan: Plan) -> Trials:
    return side_by_side(plan, Script(plan.sizes.long_turns))

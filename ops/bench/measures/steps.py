"""CPU a step and steps a second, in workflows of 100 steps with no model, on one worker."""

import load
from measures import Plan, Trials, side_by_side
from script import Script

ROUNDS = 3
CONTESTANTS = ("turnkeeper_steps", "dbos_steps", "absurd")

WORKFLOW = Script(100)


def trials(plan: Plan) -> Trials:
    return side_by_side(plan, WORKFLOW, load.STEPS_IN_FLIGHT, plan.sizes.seconds)

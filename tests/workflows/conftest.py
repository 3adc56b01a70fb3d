import pytest
from pydantic_ai import Agent

from support.stepping import make_due


@pytest.fixture
def play(client, make_stepper):
    """Start a run of the first object, or go on with a run, until it stands still. Time passes at once."""

    def play(first, *others, run=None, waits=False, **options):
        stepper = make_stepper(first, *others)
        options |= {"prompt": "Go"} if isinstance(first, Agent) else {}
        run = run or client.start(stepper.catalog.names[0], **options)
        while stepper.step() or (not waits and (make_due(stepper) or stepper.step())):
            pass
        return run.refresh()

    return play

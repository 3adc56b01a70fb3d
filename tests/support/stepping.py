"""Helpers for tests that move the engine by hand."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import sqlalchemy as sa
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from support.faults import around
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.tables import hook_calls
from turnkeeper.store.fleet import dispatch
from turnkeeper.store.turn import turns
from turnkeeper_workers.engine.turn import Turn
from turnkeeper_workers.steps.bridge import Bridge


@contextmanager
def in_background(work):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        yield future
        future.result(60)


def around_saves(monkeypatch, wrapper):
    """`wrapper(turn, changes)` is a generator. Each write in the middle of an agent's turn is made where it yields."""
    context = contextmanager(lambda bridge, changes: wrapper(bridge._turn, changes))
    monkeypatch.setattr(Bridge, "save", around(Bridge.save, context))


def losing_each_write(monkeypatch, play):
    """Yields what `play` returns when its turn is lost after its first write, its second, and so on, and then never.

    With it comes the write's number, or 0 for never.
    """
    save = Turn.save
    for fatal in itertools.count(1):
        writes = itertools.count(1)

        def save_then_lose(turn, changes, fatal=fatal, writes=writes):
            save(turn, changes)
            if next(writes) == fatal:
                dispatch.take_over(turn._database, turn.run.id, turn.run.epoch)
                turn._leases.check([turn.lease])

        monkeypatch.setattr(Turn, "save", save_then_lose)
        played = play()
        yield played, (lost_at := fatal * (next(writes) > fatal))
        if not lost_at:
            return


def make_due(stepper):
    """Let all the time pass that runs, cooldowns and hooks wait for."""
    with stepper.database.transaction() as connection:
        connection.execute(sa.update(hook_calls).values(due_at=now(-1)))
    dispatch.pass_time(stepper.database)


def take_over(stepper, run):
    """What the dispatcher does when a lease has run out."""
    epoch, _ = turns.standing(stepper.database, [run.id])[run.id]
    assert dispatch.take_over(stepper.database, run.id, epoch)


def agent_calling(tool, times=1, **options):
    """An agent named `agent`, whose scripted model calls one tool and then answers with what that returned."""

    def respond(messages, info):
        if len(messages) < 2 * times:
            return ModelResponse([ToolCallPart(info.function_tools[0].name, {})])
        return ModelResponse([TextPart(messages[-1].parts[0].model_response_str())])

    return Agent(FunctionModel(respond, model_name="scripted"), name="agent", tools=[tool], **options)

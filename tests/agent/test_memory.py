"""What a worker keeps of a run between its turns. Nothing may depend on it."""

import asyncio
import json
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    FunctionToolset,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    ToolReturnPart,
    UserError,
    UserPromptPart,
)
from pydantic_ai.capabilities import Hooks
from pydantic_ai.models.function import FunctionModel

from support.stepping import agent_calling
from support.waiting import until
from turnkeeper.store.db import tables
from turnkeeper_workers import AgentConfig
from turnkeeper_workers.kinds.pydantic_ai import kind, openings
from turnkeeper_workers.kinds.pydantic_ai.history import History
from turnkeeper_workers.kinds.pydantic_ai.turn import Memory


@pytest.fixture
def opened(monkeypatch):
    """One entry for each time that a run is opened."""
    runs, iterate = [], Agent.iter
    monkeypatch.setattr(openings, "_REST_SECONDS", 600)
    monkeypatch.setattr(Agent, "iter", lambda agent, **options: runs.append(agent) or iterate(agent, **options))
    return runs


async def remember(ctx: RunContext[list[int]]) -> str:
    ctx.deps.append(ctx.run_step)
    return f"{ctx.deps} after {len(ctx.messages)}"


async def remember_nothing() -> str:
    return "ok"


def test_a_run_that_comes_back_is_opened_once_and_still_gets_new_deps(client, make_stepper, opened):
    run = client.start("agent", "Go", deps=[])
    make_stepper(agent_calling(remember, 3, deps_type=list[int]), remember=True).run()

    assert (run.result(0), len(opened)) == ("[3] after 6", 1)


def test_a_run_that_another_worker_has_moved_is_opened_again(client, make_stepper, opened):
    agent, run = agent_calling(remember, 3, deps_type=list[int]), client.start("agent", "Go", deps=[])
    here, there = make_stepper(agent, remember=True), make_stepper(agent, remember=True)
    for stepper in (here, there, here, here):
        stepper.step()
        stepper.tickets.clear()

    assert (run.result(0), len(opened)) == ("[3] after 6", 3)


@contextmanager
def lent_deps():
    yield []


WOULD_TELL = {
    "a hook": {"capabilities": [Hooks(before_run=lambda ctx: None)]},
    "a toolset factory": {"toolsets": [lambda ctx: FunctionToolset()]},
    "computed metadata": {"metadata": lambda ctx: {}},
    "a limit on runs": {"max_concurrency": 1},
    "deps that have to be closed": {},
}


@pytest.mark.parametrize("what", WOULD_TELL)
def test_a_run_is_closed_after_each_turn_if_the_users_code_could_tell(client, make_stepper, opened, what):
    agent = agent_calling(remember, 2, deps_type=list[int], **WOULD_TELL[what])
    run = client.start("agent", "Go", deps=[])
    make_stepper(AgentConfig(agent, deps=None if WOULD_TELL[what] else lent_deps), remember=True).run()

    assert (run.result(0), len(opened)) == ("[2] after 4", 3)


def test_a_run_that_does_not_come_back_is_closed(client, make_stepper, monkeypatch):
    monkeypatch.setattr(openings, "_REST_SECONDS", 0.01)
    run = client.start("agent", "Go", deps=[])
    stepper = make_stepper(agent_calling(remember, deps_type=list[int]), remember=True)
    made, begin = [], openings.Opening.__init__
    monkeypatch.setattr(openings.Opening, "__init__", lambda self, player: made.append(self) or begin(self, player))
    stepper.step()

    until(made[0].task.done)
    stepper.run()

    assert (made[0].task.exception(), run.result(0)) == (None, "[1] after 2")


def test_a_worker_forgets_runs_that_are_too_many_or_too_long_gone(monkeypatch):
    memories = kind.Memories(limit=25)
    for name in "abc":
        memories.keep(name, Memory(name * 10))
    assert [bool(memories.take(name)) for name in "ab"] == [False, True]

    monkeypatch.setattr(kind, "_REMEMBERED_SECONDS", 0)
    memories.keep("d", Memory("d"))
    assert [bool(memories.take(name)) for name in "cd"] == [False, True]


def new_message(number):
    return ModelRequest([ToolReturnPart("tool", {"pages": ["x" * 400 * (number % 3), number]}, str(number))])


EDITS = {
    "append": lambda messages, at, n: messages.append(new_message(n)),
    "remove": lambda messages, at, n: messages.pop(at),
    "repeat": lambda messages, at, n: messages.append(messages[at]),
    "copy": lambda messages, at, n: messages.insert(0, replace(messages[at], parts=[*messages[at].parts])),
    "assign": lambda messages, at, n: setattr(messages[at], "instructions", f"{n}"),
    "add a part": lambda messages, at, n: messages[at].parts.extend(new_message(n).parts),
    "change deep inside": lambda messages, at, n: messages[at].parts[0].content["pages"].append(n),
}
STEPS = st.lists(st.tuples(st.sampled_from([*EDITS, "store", "store", "turn", "turn elsewhere"]), st.integers(0, 9)))


@given(STEPS)
def test_whatever_is_done_to_a_history_any_worker_loads_what_was_stored(steps):
    records, histories, messages = {}, [History(), History()], [new_message(0)]

    def read(names):
        return {name: records[name] for name in names}

    for number, (step, place) in enumerate([*steps, ("turn", 0)], 1):
        if step in EDITS:
            EDITS[step if messages else "append"](messages, place % max(len(messages), 1), number)
            continue
        request, new = new_message(number) if place % 2 else None, {}
        checkpoint = json.loads(json.dumps(histories[0].store(messages, request, new)))
        assert all(records.setdefault(name, text) == text for name, text in new.items())
        expected = ModelMessagesTypeAdapter.dump_json(messages), request
        if step == "turn elsewhere":
            histories.reverse()
        for history in [History()] + ([] if step == "store" else histories[:1]):
            loaded, pending = history.load(checkpoint, read)
            assert (ModelMessagesTypeAdapter.dump_json(loaded), pending) == expected
        messages = messages if step == "store" else loaded


def test_equal_messages_are_stored_once_and_loaded_apart():
    first, records = new_message(0), {}
    checkpoint = History().store([first, replace(first)], None, records)
    loaded, _ = History().load(checkpoint, lambda names: {name: records[name] for name in names})
    loaded[0].parts[0].content["pages"].clear()

    assert (len(records), loaded[1]) == (1, first)


@pytest.mark.parametrize("remember", [False, True])
def test_a_tools_change_to_a_message_from_long_ago_is_stored(client, make_stepper, remember):
    async def forget(ctx: RunContext[None]) -> str:
        if ctx.run_step == 20:
            ctx.messages[0].parts[0].content = "Forgotten"
        return ctx.messages[0].parts[0].content

    run = client.start("agent", "Go")
    make_stepper(agent_calling(forget, 21), remember=remember).run()

    assert (run.result(0), run.messages()[0].parts[0].content) == ("Forgotten", "Forgotten")


def test_a_change_by_instructions_to_a_message_from_long_ago_outlasts_a_wait(client, make_stepper):
    async def ask_at_last(ctx: RunContext[None]) -> str:
        if ctx.run_step == 20 and not ctx.tool_call_approved:
            raise ApprovalRequired
        return ctx.messages[0].parts[0].content

    def forget(ctx: RunContext[None]) -> str:
        if ctx.run_step == 20 and not forgotten:
            forgotten.append(setattr(ctx.messages[0].parts[0], "content", "Forgotten"))
        return "Be brief."

    run, forgotten = client.start("agent", "Go"), []
    stepper = make_stepper(agent_calling(ask_at_last, 20, instructions=forget), remember=True)
    stepper.run()
    run.approve()
    stepper.run()

    assert run.result(0) == "Forgotten"


def test_a_tool_sees_the_context_variables_of_its_own_turn(client, make_stepper, opened):
    variable, seen = ContextVar("task"), []

    async def look() -> str:
        seen.append(variable.get())
        return "ok"

    client.start("agent", "Go")
    stepper = make_stepper(agent_calling(look, 3), remember=True)
    for number in (1, 2, 2):
        variable.set(number)
        stepper.step()

    assert (seen, len(opened)) == ([1, 2, 2], 2)


def test_a_task_that_a_tool_left_behind_cannot_reach_a_later_turn(client, make_stepper, opened, probe):
    async def enqueue_later(ctx):
        await probe.await_gate("second turn")
        with suppress(UserError):
            ctx.enqueue("From the past")
        probe.open("tried")

    async def leave(ctx: RunContext[None]) -> str:
        if ctx.run_step == 1:
            tasks.append(asyncio.create_task(enqueue_later(ctx)))
        else:
            probe.open("second turn")
            await probe.await_gate("tried")
        return "ok"

    run, tasks = client.start("agent", "Go"), []
    make_stepper(agent_calling(leave, 2), remember=True).run()

    assert (run.result(0), "From the past" in repr(run.messages())) == ("ok", False)


def test_a_retry_forgives_as_much_whether_or_not_the_run_stays_open(client, make_stepper):
    def requests(remember):
        agent, made = (
            Agent(
                FunctionModel(lambda *_: ModelResponse([TextPart("Yes")]), model_name="scripted"),
                name="agent",
                retries=2,
            ),
            [],
        )

        @agent.output_validator
        def refuse(output):
            made.append(output)
            raise ModelRetry("No")

        run, stepper = client.start("agent", "Go"), make_stepper(agent, remember=remember)
        stepper.run()
        run.retry()
        stepper.run()
        return run.refresh().status, run.turns, len(made)

    assert requests(remember=True) == requests(remember=False)


def test_a_first_turn_that_the_database_has_lost_stores_its_history_again(client, make_stepper):
    agent, earlier = (
        agent_calling(remember_nothing, 3),
        [ModelRequest([UserPromptPart("Hi")]), ModelResponse([TextPart("Hi")])],
    )
    run, stepper = client.start("agent", "Go", message_history=earlier), make_stepper(agent, remember=True)
    stepper.step()
    with stepper.database.transaction() as connection:
        connection.execute(sa.update(tables.runs).values(checkpoint=None, turns=0))
        connection.execute(sa.delete(tables.records).where(tables.records.c.name.not_in(["input", "history"])))

    stepper.step()
    make_stepper(agent).run()

    assert (run.result(0), run.messages()[0].parts[0].content) == ("ok", "Hi")

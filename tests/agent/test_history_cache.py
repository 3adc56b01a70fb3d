"""What a worker keeps of a run between its turns. Nothing may depend on it."""

import asyncio
import json
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextContent,
    TextPart,
    ToolReturnPart,
    UserError,
    UserPromptPart,
)
from pydantic_ai.capabilities import Hooks, ProcessHistory
from pydantic_ai.models.function import FunctionModel

from support.stepping import agent_calling
from turnkeeper.store.db import tables
from turnkeeper_workers.engine.turn import Turn
from turnkeeper_workers.kinds import runner
from turnkeeper_workers.kinds.pydantic_ai.history import History


async def remember(ctx: RunContext[list[int]]) -> str:
    ctx.deps.append(ctx.run_step)
    return f"{ctx.deps} after {len(ctx.messages)}"


async def remember_nothing() -> str:
    return "ok"


@pytest.fixture
def reads(monkeypatch):
    """The names of the records that turns have read."""
    names, read = [], Turn.read
    monkeypatch.setattr(Turn, "read", lambda turn, wanted: names.extend(wanted) or read(turn, wanted))
    return names


def test_a_run_that_comes_back_reads_nothing_again_and_still_gets_new_deps(client, make_stepper, reads):
    run = client.start("agent", "Go", deps=[])
    make_stepper(agent_calling(remember, 3, deps_type=list[int]), remember=True).run()

    assert (run.result(0), reads) == ("[3] after 6", ["input", "earlier", "tries"])


def test_a_run_that_another_worker_has_moved_goes_on_from_there(client, make_stepper):
    agent, run = agent_calling(remember, 3, deps_type=list[int]), client.start("agent", "Go", deps=[])
    here, there = make_stepper(agent, remember=True), make_stepper(agent, remember=True)
    for stepper in (here, there, here, here):
        stepper.step()
        stepper.tickets.clear()

    assert run.result(0) == "[3] after 6"


def test_a_run_that_is_larger_than_the_cache_is_read_for_each_turn(client, make_stepper, reads, monkeypatch):
    monkeypatch.setattr(runner, "_CACHE_BYTES", 100)
    run = client.start("agent", "Go", deps=[])
    make_stepper(agent_calling(remember, 3, deps_type=list[int]), remember=True).run()

    assert (run.result(0), reads.count("input")) == ("[3] after 6", 4)


@pytest.mark.parametrize("remember", [False, True])
@pytest.mark.parametrize("editor", ["hook", "history processor"])
def test_an_edit_deep_inside_an_earlier_message_is_the_same_on_every_worker(client, make_stepper, editor, remember):
    def edit(messages):
        if len(messages) == 2 * 40 + 1:
            messages[0].parts[0].content[0].content = "Forgotten"
        return messages

    def hook(ctx, request):
        edit(request.messages)
        return request

    async def read(ctx: RunContext[None]) -> str:
        return ctx.messages[0].parts[0].content[0].content

    capability = Hooks(before_model_request=hook) if editor == "hook" else ProcessHistory(edit)
    agent, run = agent_calling(read, 43, capabilities=[capability]), client.start("agent", [TextContent("Secret")])
    make_stepper(agent, remember=remember).run()

    assert run.result(0) == run.messages()[0].parts[0].content[0].content == "Forgotten"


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


def test_a_tool_sees_the_context_variables_of_its_own_turn(client, make_stepper):
    variable, seen = ContextVar("task"), []

    async def look() -> str:
        seen.append(variable.get())
        return "ok"

    client.start("agent", "Go")
    stepper = make_stepper(agent_calling(look, 3), remember=True)
    for number in (1, 2, 2):
        variable.set(number)
        stepper.step()

    assert seen == [1, 2, 2]


def test_a_task_that_a_tool_left_behind_cannot_reach_a_later_turn(client, make_stepper, probe):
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


def test_a_retry_forgives_as_much_whether_or_not_the_run_is_cached(client, make_stepper):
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

"""A workflow's input and output, and `Continue`."""

import json
from dataclasses import dataclass

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from support.scripted import work
from turnkeeper import InvalidInput, deltas
from turnkeeper.encoding import dumps
from turnkeeper.store.db.tables import records, runs
from turnkeeper_workers import AgentConfig, Continue, current_call, run_child, sleep, step, workflow
from turnkeeper_workers.steps.carried import Carried

SQLITE = pytest.mark.parametrize("settings", ["embedded"], indirect=True)


class Order(BaseModel):
    item: str
    count: int = 1


@dataclass
class Receipt:
    cents: int


@workflow
async def price(order: Order) -> Receipt:
    return {"cents": "a lot" if order.item == "gold" else 100 * order.count}


@workflow
async def count_down(left: int) -> str | Continue[int]:
    await step("tick", work, str(left))
    current_call().state["ticks"] = current_call().state.get("ticks", 0) + 1
    return Continue(left - 1) if left else f"{current_call().state['ticks']} ticks"


@SQLITE
@pytest.mark.parametrize(
    "start",
    [
        {"input": {"item": "tea", "count": "2"}},
        {"input": Order(item="tea", count=2)},
        {"prompt": '{"item": "tea", "count": 2}'},
    ],
)
def test_input_and_output_are_validated_by_the_annotations(play, start):
    run = play(price, **start)

    assert (run.kind, run.output, run.result(0, output_type=Receipt)) == ("workflow", {"cents": 200}, Receipt(200))


@SQLITE
@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"input": {"count": 2}}, 'The input of "price" is not a valid Order: item: Field required'),
        ({}, "item: Field required"),
        ({"prompt": "Tea, please"}, "not a valid Order"),
        ({"input": {"item": "gold"}}, 'The output of "price" is not a valid Receipt: cents'),
        ({"input": {"item": "tea"}, "model": "openai:gpt-5"}, 'The workflow "price" takes no model'),
    ],
)
def test_what_does_not_fit_fails_with_the_cause(play, start, message):
    assert message in play(price, **start).error.message


def test_an_agent_refuses_an_input(client, stepper):
    run = client.start("scripted", input={"item": "tea"})
    stepper.run()

    assert (run.refresh().kind, run.status) == ("agent", "failed") and "takes no input" in run.error.message


@SQLITE
def test_a_workflow_is_a_child_like_any_other(play):
    @workflow
    async def shop():
        return (await run_child(price, input=Order(item="tea"))).output.cents

    assert play(shop, price).output == 100


async def takes_two(a, b): ...


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda: workflow(print), "must be `async def`"),
        (lambda: workflow(takes_two), "one positional argument"),
        (lambda: workflow("name"), r"@workflow\(name='name'\)"),
        (lambda: AgentConfig(price, deps=dict), "takes no deps"),
        (lambda: AgentConfig(takes_two), "@workflow"),
    ],
)
def test_a_wrong_definition_is_refused_at_once(wrong, message):
    with pytest.raises(InvalidInput, match=message):
        wrong()


def test_each_turn_has_fresh_steps_and_the_state_goes_on(play, probe):
    run = play(count_down, input=3)

    assert (run.output, run.turns, probe.starts) == ("4 ticks", 4, dict.fromkeys("3210", 1))
    assert len({note["key"] for note in probe.notes("start")}) == 4


@SQLITE
def test_a_loop_with_no_end_meets_max_turns(play):
    run = play(count_down, input=-1, max_turns=5)

    assert (run.error.type, run.turns) == ("TurnLimitExceeded", 5)


@SQLITE
def test_a_run_whose_input_no_longer_fits_the_code_blocks_until_it_does(play):
    @workflow(name="it")
    async def old(text: str):
        await sleep("1h")
        return text

    @workflow(name="it")
    async def new(order: Order): ...

    run = play(new, run=play(old, input="tea", waits=True))
    assert run.status == "blocked" and "not a valid Order" in run.reason
    run.resume()

    assert play(old, run=run).output == "tea"


@SQLITE
@pytest.mark.parametrize("remember", [False, True])
def test_a_loop_stores_only_what_is_new(client, make_stepper, remember):
    turns = 1000 if remember else 60

    @workflow
    async def chat(messages: list[dict]):
        reply = await step("model", lambda: {"number": len(messages), "text": "x" * 200})
        return Continue([*messages, reply]) if len(messages) < turns else [each["number"] for each in messages]

    def stored_over(count):
        before = size()
        for _ in range(count):
            stepper.engine.take_turn(stepper.tickets.popleft())
        return size() - before

    def size():
        with stepper.database.connect() as connection:
            checkpoint = connection.scalar(sa.select(runs.c.checkpoint))
            return connection.scalar(sa.select(sa.func.sum(sa.func.length(records.c.body)))) + len(dumps(checkpoint))

    run, stepper = client.start("chat", input=[], max_turns=2000), make_stepper(chat, remember=remember)
    stepper.dispatch()
    _, early, _, late = map(stored_over, (10, 10, turns - 30, 10))
    stepper.run()

    assert run.result(0) == list(range(turns))
    assert late < 1.1 * early < 10 * 500


VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, "", "a", "ab", "a" * 40, "a" * 41]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["a", "b", "new"]), inner),
    max_leaves=12,
)


@given(VALUES, VALUES)
def test_a_delta_gives_the_same_json_back(old, new):
    delta = json.loads(dumps(deltas.between(old, new)))

    assert dumps(deltas.apply(old, delta)) == dumps(new)


@given(st.lists(VALUES, min_size=1, max_size=8))
def test_any_worker_loads_the_input_of_any_turn(values):
    values, stored, writer = [["x" * 2000, value] for value in values], {}, Carried()
    chains = [writer.store(value, "run", turn, stored) for turn, value in enumerate(values, 1)]
    for value, chain in zip(values, chains, strict=True):
        for reader in (Carried(), writer):
            reader.load(chain, lambda names: {name: stored[name] for name in names})
            assert reader.text == dumps(value)

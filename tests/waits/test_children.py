"""Trees of runs."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from pydantic import BaseModel
from pydantic_ai import Agent, RunContext

from support.scripted import agent, call, model, script
from support.stepping import agent_calling, in_background, make_due
from support.waiting import event_types, results, until
from turnkeeper import Settings
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.tables import runs
from turnkeeper.store.run import trees
from turnkeeper_workers import AgentConfig, run_child, sleep
from turnkeeper_workers.steps import scope
from turnkeeper_workers.testing.stepper import Stepper

STUCK = script([call("stuck", "guarded")])


def parent_of(*prompts, **arguments):
    return script([call("parent", "delegate", prompts=prompts, **arguments)], name="parent")


def finish(stepper):
    """Also lets the moment pass for which a parent of many gathers their ends."""
    while stepper.step() or make_due(stepper) or stepper.step():
        pass


def test_a_tool_waits_for_children_and_their_usage_rolls_up(client, stepper, probe):
    prompts = [script([call("a")], name="x"), script([model(status=401)], name="y")]
    run = client.start("scripted", parent_of(*prompts), tenant="acme", labels={"order": "42"}, priority=3)
    stepper.run()

    assert (run.result(0), results(run)) == ("done", [["done", "ModelHTTPError"]])
    assert (run.children, run.turns, run.usage.requests, run.usage.input_tokens, run.usage.tool_calls) == (
        2,
        2,
        4,
        400,
        2,
    )
    assert probe.starts["parent"] > 1 and set(probe.requests.values()) == {1}, "the tool restarts, and no child does"
    children = client.list(parent_id=run.id)
    assert {(child.tenant, child.labels["order"], child.priority) for child in children} == {("acme", "42", 3)}


def test_one_line_makes_a_sub_agent_durable(client, make_stepper):
    class Report(BaseModel):
        score: int

    helper = Agent("test", name="helper", output_type=Report, deps_type=object)
    seen = []

    async def ask(ctx: RunContext) -> int:
        result = await run_child(helper, f"Rate {random.random()}", deps=ctx.deps, usage=ctx.usage)
        return result.output.score + 1

    def make_deps(given):
        seen.append(given)
        return object()

    run = client.start("agent", "Go", deps={"user": 1})
    make_stepper(AgentConfig(agent_calling(ask), deps=make_deps), AgentConfig(helper, deps=make_deps)).run()

    assert (run.result(0), run.children) == ("1", 1)
    assert all(given == {"user": 1} for given in seen)


def test_a_failure_that_the_tool_does_not_catch_reaches_the_model(client, make_stepper):
    async def ask():
        await run_child(agent, script([model(status=401)]))

    run = client.start("agent", "Go")
    make_stepper(agent_calling(ask), agent).run()

    assert "did not complete. ModelHTTPError" in run.result(0)


def test_each_branch_gets_its_own_children_whichever_gets_ahead(client, make_stepper):
    echo, seeded = Agent("test", name="echo", deps_type=str), random.Random(3)
    echo.output_validator(lambda ctx, output: ctx.deps)

    async def pipeline(name):
        await asyncio.sleep(seeded.random() / 50)
        first = await run_child(echo, "Go", deps=name)
        await sleep(0)
        return (await run_child(echo, "Go", deps=first.output + "!")).output

    async def fan_out():
        return " ".join(await asyncio.gather(*map(pipeline, "abcde")))

    run = client.start("agent", "Go")
    finish(make_stepper(agent_calling(fan_out), echo))

    assert (run.result(0), run.children) == ("a! b! c! d! e!", 10)


def test_a_child_that_is_spun_off_outlives_its_parent_or_is_collected_later(client, stepper):
    turns = [call("a", "spin_off", prompt=STUCK), call("b", "spin_off", prompt=script())], [call("b", "collect")]
    run = client.start("scripted", script(*turns))
    stepper.run()
    assert (run.result(0), results(run)[-1], len(client.list(status="waiting"))) == ("done", "done", 1)

    run.approve()
    stepper.run()

    assert [each.status for each in client.list()] == ["completed"] * 3


def test_a_descendants_request_is_shown_and_answered_at_the_top(client, stepper):
    run = client.start("scripted", parent_of(parent_of(STUCK)))
    stepper.run()

    assert [request.kind for request in run.refresh().waiting_for] == ["approval", "child"]
    assert "approval" in run.reason
    run.approve()
    stepper.run()
    assert run.result(0) == "done"


def test_cancel_reaches_the_whole_tree_and_retry_revives_it(client, stepper, probe):
    busy = script([call("busy", gate="go")])
    run = client.start(
        "scripted",
        script([call("a", "spin_off", prompt=STUCK)], [call("p", "delegate", prompts=[parent_of(busy), script()])]),
    )
    with in_background(stepper.run):
        probe.wait_until(started={"busy"})
        live = {each.id for each in client.list() if not each.status.ended}
        assert set(run.cancel()) == live and len(live) == 4
    assert {client.get(run_id).status for run_id in live} == {"cancelled"}

    probe.open("go")
    run.retry()
    stepper.run()

    assert (run.result(0), results(run)[-1], len(client.list())) == ("done", ["done", "done"], 5)


def test_a_cancelled_child_is_a_result_for_its_parent(client, stepper):
    run = client.start("scripted", parent_of(STUCK))
    stepper.run()
    client.list(parent_id=run.id)[0].cancel()
    stepper.run()

    assert results(run) == [["Cancelled"]]


def test_no_child_starts_during_a_cancel(client, stepper, probe):
    stepper.engine.leases.close()  # So only the start itself can notice.
    run = client.start("scripted", parent_of(script(), gate="go"))
    with in_background(stepper.run):
        probe.wait_until(started={"parent"})
        run.cancel()
        probe.open("go")

    assert [(each.id, each.status) for each in client.list()] == [(run.id, "cancelled")]


def test_a_child_that_takes_too_long_times_out_and_ends_with_its_parent(client, stepper):
    run = client.start("scripted", parent_of(STUCK, options={"timeout": "1h"}))
    finish(stepper)

    assert (run.result(0), results(run)) == ("done", [["ChildTimeout"]])
    assert client.list(parent_id=run.id)[0].status == "cancelled"


def test_a_child_that_no_worker_has_is_not_left_queued(client, settings):
    stepper = Stepper([agent], Settings(**dict(settings) | {"orphan_seconds": 0.001}))
    run = client.start("scripted", parent_of("Go", to="nobody"))
    until(lambda: stepper.run() or run.refresh().status.ended)
    stepper.close()

    assert results(run) == [["NoWorker"]]


def test_depth_and_fan_out_have_limits(client, stepper, monkeypatch):
    monkeypatch.setattr(trees, "MAX_CHILDREN", 3)
    wide, deep = (
        client.start("scripted", parent_of(*[script()] * 4)),
        client.start("scripted", script([call("d", "descend", levels=20)])),
    )
    stepper.run()

    assert results(wide) == [["done", "done", "done", "TooManyChildren"]]
    assert deep.result(0) == "done" and len(client.list()) == 4 + 1 + trees.MAX_DEPTH


def test_a_tool_that_is_unsafe_to_repeat_may_not_wait(client, stepper):
    run = client.start("scripted", script([call("a", "unsafe_nap", seconds=1)]))
    stepper.run()

    assert '"unsafe_nap" is unsafe to repeat, so it may not wait' in run.refresh().error.message


def test_two_hundred_children_that_end_together_wake_their_parent(client, stepper, probe):
    run = client.start("scripted", parent_of(*[script([model(gate="go")], name=f"{n}:") for n in range(200)]))
    stepper.step()
    stepper.dispatcher._slots["turnkeeper.agent.scripted"] = 1000
    stepper.dispatcher.dispatch_once()
    tickets = [stepper.tickets.popleft() for _ in range(200)]
    with ThreadPoolExecutor(200) as pool:
        turns = pool.map(stepper.engine.take_turn, tickets)
        until(lambda: len(probe.requests) == 201)
        probe.open("go")
    assert set(turns) == {"complete"}
    stepper.run()

    assert (results(run), run.refresh().usage.requests) == ([["done"] * 200], 202)
    assert event_types(run).count("request.answered") == 200


ECHO = Agent("test", name="echo", deps_type=str)
ECHO.output_validator(lambda ctx, output: ctx.deps)


async def echoed(text):
    return text, (await run_child(ECHO, "Go", deps=text)).output


async def in_shuffled_tasks():
    return dict(await asyncio.gather(*map(echoed, random.sample("abcdef", 6))))


async def as_they_complete():
    return dict([await each for each in asyncio.as_completed([*map(echoed, "abcdef")])])


async def by_a_pool_of_tasks():
    left, found = list("abcdef"), {}

    async def take():
        while left:
            found.update([await echoed(left.pop())])

    await asyncio.gather(take(), take(), take())
    return found


async def two_at_a_time():
    places = asyncio.Semaphore(2)

    async def bounded(text):
        async with places:
            return await echoed(text)

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(bounded(text)) for text in "abcdef"]
    return dict(task.result() for task in tasks)


async def with_prompts_that_change():
    async def one(text):
        return text, (await run_child(ECHO, f"It is {random.random()}", deps=text)).output

    return dict(await asyncio.gather(*map(one, "abcdef")))


@pytest.mark.parametrize(
    "tool", [in_shuffled_tasks, as_they_complete, by_a_pool_of_tasks, two_at_a_time, with_prompts_that_change]
)
def test_however_a_tool_fans_out_each_call_gets_its_own_child_once(client, make_stepper, monkeypatch, tool):
    monkeypatch.setattr(scope, "_SIDE_WORK_SECONDS", 3600)  # It has to see that the tool is at rest.
    run = client.start("agent", "Go")
    finish(make_stepper(agent_calling(tool), ECHO))

    assert (results(run), run.refresh().children) == ([{text: text for text in "abcdef"}], 6)


def test_work_beside_a_wait_is_not_cut_off(client, make_stepper):
    log = []

    async def both():
        child = asyncio.create_task(echoed("a"))
        log.append("began")
        await asyncio.sleep(0.1)
        log.append("ended")
        return await child

    run = client.start("agent", "Go")
    make_stepper(agent_calling(both), ECHO).run()

    assert run.result(0) and log == ["began", "ended"] * 2


def test_retry_does_not_revive_what_a_completed_child_had_given_up_on(client, stepper):
    middle = parent_of(STUCK, options={"timeout": 60})
    run = client.start(
        "scripted", script([call("p", "delegate", prompts=[middle])], [call("f", "fail", unless="never")])
    )
    finish(stepper)

    run.retry()

    assert sorted(each.status for each in client.list()) == ["cancelled", "completed", "queued"]


def test_a_child_that_has_long_been_queued_outlasts_a_deploy_of_its_workers(client, stepper):
    run = client.start("scripted", parent_of("Go", to="being deployed"))
    stepper.run()
    with stepper.database.transaction() as connection:
        connection.execute(sa.update(runs).where(runs.c.parent_id == run.id).values(due_at=now(-86400)))
    stepper.run()

    assert client.list(parent_id=run.id)[0].status == "queued"

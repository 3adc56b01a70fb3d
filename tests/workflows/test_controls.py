"""A workflow's run has all that an agent's has."""

import pytest

from support.probe import Probe
from support.scripted import agent, call, model, script, work
from support.stepping import in_background
from support.waiting import event_types, until
from turnkeeper import InvalidInput, RunCancelled
from turnkeeper_workers import (
    AgentConfig,
    Continue,
    CrashTestFailed,
    approval,
    crash_test,
    current_call,
    receive,
    run_child,
    sleep,
    step,
    workflow,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
SEEN = []


async def ask(label):
    current_call().report_usage(input_tokens=100, output_tokens=0, usd=1)
    return await work(label)


@workflow
async def three_steps(gate: str | None = None):
    return [await step("a", ask, "a"), await step("b", work, "b", gate=gate), await step("c", ask, "c")]


@workflow
async def three_turns(told: list[str]):
    told = [*told, await step("ask", ask, str(len(told)))]
    return Continue(told) if len(told) < 3 else told


@workflow
async def signed():
    return await approval("Go on?", timeout="1h")


@pytest.mark.parametrize(
    ("flow", "start", "budget", "starts"),
    [
        (three_steps, None, {"usd": 1}, "a"),
        (three_steps, None, {"tokens": 100}, "a"),
        (three_turns, [], {"turns": 2}, "01"),
        (three_turns, [], {"usd": 2}, "01"),
    ],
)
def test_a_budget_blocks_it_before_the_next_step_until_it_is_raised(play, probe, flow, start, budget, starts):
    run = play(flow, input=start, budget=budget)
    assert (run.status, "".join(probe.starts)) == ("blocked", starts) and "budget" in run.reason
    run.resume(budget=dict.fromkeys(budget))

    assert len(play(flow, run=run).output) == 3 and set(probe.starts.values()) == {1}


def test_a_budget_of_one_turn_lets_that_turn_wait_and_finish(play):
    (run := play(signed, budget={"turns": 1}, waits=True)).approve()

    assert play(signed, run=run).output is True


@pytest.mark.parametrize("subject", ["agent:three_steps", "group:slow", "tenant:acme"])
def test_a_limit_holds_it(client, play, probe, subject):
    client.set_limit(subject, concurrency=0)
    run = play(config := AgentConfig(three_steps, groups=["slow"]), tenant="acme")
    assert (run.status, probe.starts) == ("queued", {})
    client.set_limit(subject)

    assert play(config, run=run).status == "completed"


@pytest.mark.parametrize("stop", ["pause", "shutdown"])
def test_it_gives_way_after_the_step_in_flight(client, make_stepper, play, probe, stop):
    run, stepper = client.start("three_steps", "go"), make_stepper(three_steps)
    with in_background(stepper.step):
        probe.wait_until(started={"b"})
        run.pause() if stop == "pause" else stepper.flags.drain(60)
        probe.open("go")
    assert (run.refresh().status, probe.starts) == ("paused" if stop == "pause" else "queued", {"a": 1, "b": 1})
    assert ("run.suspended" in event_types(run)) == (stop == "shutdown")
    if stop == "pause":
        run.resume()

    assert play(three_steps, run=run).output == ["a ok", "b ok", "c ok"] and set(probe.starts.values()) == {1}


def test_a_cancel_interrupts_a_step_and_a_retry_goes_on_from_it(client, make_stepper, play, probe):
    run, stepper = client.start("three_steps", "go"), make_stepper(three_steps)
    with in_background(stepper.step):
        probe.wait_until(started={"b"})
        run.cancel()
    with pytest.raises(RunCancelled):
        run.result(0)
    probe.open("go")
    run.retry()

    assert (play(three_steps, run=run).status, probe.starts) == ("completed", {"a": 1, "b": 2, "c": 1})


def test_a_retry_also_retries_the_child_whose_failure_ended_the_run(play, probe):
    @workflow
    async def lead():
        return (await run_child(agent, script([call("a")], [model(status=401)]))).output

    run = play(lead, agent)
    assert run.error.type == "ChildFailed"
    run.retry()

    assert (play(lead, agent, run=run).output, run.children, probe.starts) == ("done", 1, {"a": 1})


def test_an_approval_can_time_out_and_cannot_be_edited(play):
    run = play(signed, waits=True)
    with pytest.raises(InvalidInput, match="arguments"):
        run.approve(args={"amount": 1})

    assert play(signed, run=run).output is False


def test_messages_are_received_in_order_across_turns(play):
    @workflow
    async def notes(heard: list[str]):
        text = await receive()
        return Continue([*heard, text]) if text != "Bye" else heard

    run = play(notes, input=[])
    for text in ("One", "Two", "Bye", "Unheard"):
        run.send(text)

    assert play(notes, run=run).output == ["One", "Two"] and "message.unread" in event_types(run)


def test_a_fork_goes_on_from_a_turn_or_starts_over(play, probe):
    original = play(three_turns, input=[])
    fork = play(three_turns, run=original.fork(2))
    assert (fork.kind, fork.output, probe.starts) == ("workflow", original.output, {"0": 1, "1": 1, "2": 2})

    assert play(three_turns, run=fork.fork(1)).output == original.output
    assert play(three_turns, run=original.fork(0, '["x", "y"]')).output == ["x", "y", "2 ok"]
    for refused in (
        lambda: original.fork(3),
        lambda: original.follow_up("More"),
        lambda: original.fork(1, model="a:b"),
    ):
        with pytest.raises(InvalidInput):
            refused()


def test_its_hooks_are_called(client, make_stepper):
    stepper = make_stepper(AgentConfig(signed, hooks={"waiting": "app.waiting", "ended": "app.ended"}))
    run = client.start("signed")
    stepper.run()
    run.approve()
    stepper.run()

    assert [each.task for each in stepper.tickets.hook_calls] == ["app.waiting", "app.ended"]


def test_a_schedule_starts_it_with_its_input(either, probe):
    (either.folder / "nightly.py").write_text(
        "from turnkeeper_workers import create_app, schedule, workflow\n"
        "@workflow\nasync def double(number: int) -> int:\n    return 2 * number\n"
        "app = create_app([double])\nschedule(app, 'often', double, every=1, input=21)\n"
    )
    either.start_worker("--beat", source="nightly.py")

    [run, *_] = until(lambda: either.client.list(status="completed"))
    assert (run.kind, run.output) == ("workflow", 42)


def test_the_crash_test_passes_a_sound_workflow_and_pays_for_each_request_once(probe):
    @workflow
    async def everything(told: list[str]):
        await sleep("1w")
        await approval("Go on?")
        await run_child(agent, script(name="child"))
        await step("charge", work, "charge", unsafe_to_repeat=True)
        return await three_turns(told)

    assert crash_test(everything, input=["x"], agents=[agent]) > 0
    assert (probe.starts["1"], probe.starts["2"]) == (1, 1)


def test_the_crash_test_finds_state_in_memory_and_a_step_that_is_not_idempotent(probe):
    @workflow
    async def forgetful(turn: int = 1):
        SEEN.append(turn)
        await step("log", len, SEEN)
        return Continue(turn + 1) if turn < 2 else None

    @workflow
    async def ledger():
        return await step("pay", lambda: Probe().note("entry", "") or len(Probe().notes("entry")))

    with pytest.raises(CrashTestFailed, match=r'(?s)new process.*step "log", turn 2'):
        crash_test(forgetful)
    with pytest.raises(CrashTestFailed, match="Killed before each write"):
        crash_test(ledger, reset=lambda: (probe.folder / "probe.log").write_text(""))

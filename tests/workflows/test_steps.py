"""`step`, in a workflow and in a tool."""

import asyncio
import threading
from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel, SecretStr

from support.loop import client as loop_client
from support.loop import loop
from support.provider import completion, serving
from support.scripted import work, work_in_thread
from support.stepping import agent_calling, in_background, take_over
from support.waiting import event_types, until
from turnkeeper import InvalidInput, TurnkeeperError
from turnkeeper_workers import AgentConfig, approval, current_call, receive, sleep, step, workflow

pytestmark = pytest.mark.parametrize("settings", ["embedded"], indirect=True)


class Invoice(BaseModel):
    due: date


class OutOfStock(Exception):
    def __init__(self, item, *, left):
        super().__init__(f"No {item}")
        self.left = left


def data_of(run, type):
    return [event.data for event in run.events() if event.type == type]


@pytest.mark.parametrize("wrap", [workflow(name="agent"), agent_calling], ids=["workflow", "tool"])
def test_a_function_that_waits_starts_again_and_its_finished_steps_do_not(play, probe, wrap):
    async def body() -> str:
        probe.note("top", "")
        first = await step("first", work, "a")
        await sleep("1h")
        second = await step("second", work_in_thread, label="b")
        return f"{first}, {second}, {await approval('Go on?')}"

    run = play(wrap(body))
    assert (run.status, probe.starts) == ("waiting", {"a": 1, "b": 1})
    run.approve()

    assert play(wrap(body), run=run).output == "a ok, b ok, True"
    assert (probe.starts, len(probe.notes("top"))) == ({"a": 1, "b": 1}, 3)


def test_sync_steps_run_in_threads_side_by_side(play):
    together = threading.Barrier(3, timeout=30)

    @workflow
    async def meet():
        return sorted(await asyncio.gather(*(step(f"wait {n}", together.wait) for n in range(3))))

    assert play(meet).output == [0, 1, 2]


def test_a_result_is_the_same_fresh_and_stored(play):
    @dataclass
    class Point:
        x: int

    def invoice() -> Invoice:
        return Invoice(due=date(2027, 1, 1))

    seen = []

    @workflow
    async def types():
        typed, plain = await step("typed", invoice), await step("plain", lambda: (date(2027, 1, 1), {1: Point(1)}))
        seen.append([typed, plain, await step("told", lambda: Point(2), output_type=Point)])
        await sleep(1)

    assert play(types).status == "completed"
    assert seen == [[invoice(), ["2027-01-01", {"1": {"x": 1}}], Point(2)]] * 2


@pytest.mark.parametrize(
    "result", [object(), SecretStr("hunter2"), ["x" * 2**20] * 201], ids=["object", "secret", "large"]
)
def test_a_result_that_cannot_be_stored_fails_and_names_its_step(play, result):
    @workflow
    async def odd():
        await step("fetch", lambda: result, retries=3)

    run = play(odd)

    assert run.status == "failed" and 'step "fetch"' in run.error.message
    assert len(data_of(run, "step.finished")) == 1


def test_retries_wait_without_a_worker_and_keep_the_idempotency_key(play, probe):
    def flaky():
        work_in_thread("flaky")
        if probe.starts["flaky"] < 3:
            raise OSError("Not yet")
        return "At last"

    @workflow
    async def patient():
        return [await step("flaky", flaky, retries=2), await step("other", work, "other")]

    run = play(patient, waits=True)
    assert (run.status, [each.kind for each in run.waiting_for], probe.starts) == ("waiting", ["sleep"], {"flaky": 1})

    assert play(patient, run=run).output == ["At last", "other ok"]
    assert [each["ending"] for each in data_of(run, "step.finished")] == ["retry", "retry", "returned", "returned"]
    assert [note["key"] == probe.notes("start")[0]["key"] for note in probe.notes("start")] == [True] * 3 + [False]


def test_a_retry_of_the_run_takes_the_failed_step_again_with_all_its_retries(play, probe):
    def pay():
        work_in_thread("pay")
        if probe.starts["pay"] < 4:
            raise OSError("The bank is away")

    @workflow
    async def order():
        await step("reserve", work, "reserve")
        await step("pay", pay, retries=1)

    run = play(order)
    assert (run.error.type, run.error.message, probe.starts["pay"]) == ("OSError", "The bank is away", 2)
    assert "in pay" in run.error.traceback
    run.retry()

    assert (play(order, run=run).status, probe.starts) == ("completed", {"reserve": 1, "pay": 4})


def test_an_error_that_was_caught_is_raised_again_and_the_step_is_not_repeated(play, probe):
    def buy():
        work_in_thread("buy")
        if probe.starts["buy"] == 1:
            raise OutOfStock("tea", left=2)

    @workflow
    async def shop():
        try:
            return await step("buy", buy)
        except OutOfStock as error:
            await step("apologise", work, "apologise")
            await sleep("1d")
            return [str(error), error.left]

    assert (play(shop).output, probe.starts) == (["No tea", 2], {"buy": 1, "apologise": 1})


@pytest.mark.parametrize("function", [work, work_in_thread])
def test_a_time_out_is_an_error_that_can_be_caught_and_a_late_result_does_not_count(play, probe, function):
    @workflow
    async def hasty():
        try:
            return await step("slow", function, "slow", gate="go", timeout=0.05)
        except TimeoutError as error:
            probe.open("go")
            await sleep(1)
            return str(error)

    assert play(hasty).output == 'The step "slow" did not return within 0.05 s.'
    assert probe.starts == {"slow": 1}


def test_a_workflow_may_last_longer_than_the_time_limit_of_one_step(play):
    @workflow
    async def long():
        for number in range(4):
            await step(f"step {number}", asyncio.sleep, 0.4)

    assert play(AgentConfig(long, tool_timeout=1.5)).status == "completed"


@pytest.mark.parametrize(
    ("answer", "output", "starts"),
    [
        (lambda run: run.approve(), "pay ok", 2),
        (lambda run: run.supply("It was paid"), "It was paid", 1),
        (lambda run: run.deny("Too late"), "Not paid: Too late", 1),
    ],
)
def test_an_unsafe_step_that_was_cut_off_blocks_for_an_operator(
    client, make_stepper, play, probe, answer, output, starts
):
    @workflow
    async def charge():
        try:
            return await step("pay", work, "pay", gate="go", unsafe_to_repeat=True)
        except TurnkeeperError as error:
            return f"Not paid: {error}"

    run, stepper = client.start("charge"), make_stepper(charge)
    with in_background(stepper.step):
        probe.wait_until(started={"pay"})
        take_over(stepper, run)
        probe.open("go")
    [request] = play(charge, run=run).waiting_for
    assert (run.status, request.kind, request.tool) == ("blocked", "unsafe_call", "pay")
    assert (request.args, request.idempotency_key) == ({"0": "pay", "gate": "go"}, probe.notes("start")[0]["key"])
    answer(run)

    assert (play(charge, run=run).output, probe.starts) == (output, {"pay": starts})


def test_steps_nest_and_their_names_are_their_callers_own(play, probe):
    async def fetch(site):
        page = await step("get", work, site)
        await sleep(1)
        return page

    @workflow
    async def crawl():
        return await asyncio.gather(step("a", fetch, "a"), step("b", fetch, "b"))

    run = play(crawl)

    assert (run.output, probe.starts) == (["a ok", "b ok"], {"a": 1, "b": 1})
    assert {each["step"] for each in data_of(run, "step.finished")} == {"a", "a/get", "b", "b/get"}


def test_a_step_that_waits_does_not_cut_off_the_one_beside_it(client, make_stepper, probe):
    @workflow
    async def both():
        return await asyncio.gather(receive(), step("slow", work_in_thread, "slow", gate="go"))

    run, stepper = client.start("both"), make_stepper(both)
    with in_background(stepper.run):
        until(lambda: run.refresh().waiting_for and probe.starts)
        probe.open("go")
    run.send("Hello")
    stepper.run()

    assert (run.result(0), probe.starts) == (["Hello", "slow ok"], {"slow": 1})


def test_state_that_a_step_keeps_is_counted_once(play):
    def count():
        current_call().state["count"] = current_call().state.get("count", 0) + 1

    @workflow
    async def counting():
        await step("one", count)
        current_call().state["mine"] = current_call().state.get("mine", 0) + 1
        await sleep(1)
        await step("two", count)
        return current_call().state

    assert play(counting).output == {"count": 2, "mine": 1}


def test_reported_usage_is_priced_counted_once_and_kept_when_the_step_fails(play):
    def ask(fails):
        current_call().report_usage(input_tokens=1_000_000, output_tokens=0, model="openai:gpt-4o")
        assert not fails

    @workflow
    async def spend():
        await step("first", ask, False)
        await sleep(1)
        await step("second", ask, True)

    usage = play(spend).usage

    assert (usage.requests, usage.input_tokens, usage.usd, usage.unpriced_requests) == (2, 2_000_000, 5.0, 0)


def test_a_tools_step_adds_to_the_agents_own_usage(play):
    async def tool() -> None:
        await step("ask", lambda: current_call().report_usage(input_tokens=10**6, usd=2))

    usage = play(agent_calling(tool, times=2)).usage

    assert (usage.requests, usage.input_tokens // 10**6, usage.usd, usage.tool_calls) == (5, 2, 4, 2)


def test_streamed_text_arrives_live_and_that_of_a_failed_attempt_is_voided(client, play, probe):
    def write():
        current_call().stream("Dear ")
        until(lambda: "text.delta" in event_types(run))
        probe.note("start", "write")
        assert probe.starts["write"] > 1
        current_call().stream("Ada")
        return "Dear Ada"

    @workflow
    async def letter():
        return await step("write", write, retries=1)

    play(letter, run=(run := client.start("letter")))

    [void] = data_of(run, "text.void")
    standing = [each["text"] for each in data_of(run, "text.delta") if each["attempt"] != void["attempt"]]
    assert ("".join(standing), void["step"]) == (run.output, "write")


def test_a_providers_passing_error_is_waited_out_and_a_lasting_one_fails(play, monkeypatch):
    replies = [(429, {"retry-after": "90"}, {}), completion({"role": "assistant", "content": "Hi"}), (401, {}, {})]
    with serving(lambda _: replies.pop(0)) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        run = play(loop, input=[])
        assert (run.output, data_of(run, "run.retrying")[0]["seconds"]) == ("Hi", 90)
        loop_client.cache_clear()  # It belongs to the last worker's event loop.
        assert play(loop, input=[]).error.type == "AuthenticationError"


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: step("a", work("a")), "a name, a function and then its arguments"),
        (lambda: step(work, "a"), "a name, a function and then its arguments"),
        (lambda: step("a", work, retries=-1), "whole number"),
        (lambda: step("a", work, retries=1, unsafe_to_repeat=True), "cannot have retries"),
        (lambda: step("a", work, timeout="soon"), "timeout"),
        (lambda: step("a", sleep, 1, unsafe_to_repeat=True), "may not wait"),
        (lambda: step("a", lambda: asyncio.run(sleep(1))), "must be `async def`"),
        (lambda: step("a", lambda: current_call().report_usage(input_tokens=-1)), "at least 0"),
        (lambda: current_call().stream("Hi"), "Only a step can stream"),
        (lambda: approval({"text": "Hi"}), "details="),
    ],
)
def test_a_misuse_says_the_fix(play, misuse, message):
    @workflow
    async def wrong():
        await misuse()

    error = play(wrong).error

    assert error.type == InvalidInput.__name__ and message in error.message


def test_outside_a_run_a_step_says_where_it_works(settings):
    with pytest.raises(TurnkeeperError, match="inside a tool or a workflow"):
        asyncio.run(step("a", print))

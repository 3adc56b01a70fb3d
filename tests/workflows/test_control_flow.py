"""`finally`, races and handlers take the same path, with the same effects, however often the function starts."""

import asyncio
import threading
from contextlib import asynccontextmanager

import httpx
import pytest

from support.loop import client as loop_client
from support.provider import serving
from support.scripted import work
from support.stepping import agent_calling
from turnkeeper_workers import AgentConfig, approval, current_call, receive, sleep, step, workflow

pytestmark = pytest.mark.parametrize("settings", ["embedded"], indirect=True)


def broken(message="It broke"):
    raise ValueError(message)


@pytest.mark.parametrize("wrap", [workflow(name="agent"), agent_calling], ids=["workflow", "tool"])
def test_steps_in_a_finally_do_not_run_because_the_function_waits(play, probe, wrap):
    @asynccontextmanager
    async def machine():
        await step("make", work, "make")
        try:
            yield
        finally:
            await step("destroy", work, "destroy")
            await sleep("1h")

    async def use():
        async with machine():
            return await approval("Go on?")

    async def body() -> str:
        return str(await asyncio.gather(step("use", use), step("beside", work, "beside")))

    run = play(wrap(body))
    assert (run.status, probe.starts) == ("waiting", {"make": 1, "beside": 1})
    run.approve()

    assert play(wrap(body), run=run).output == "[True, 'beside ok']"
    assert probe.starts == {"make": 1, "beside": 1, "destroy": 1}


@pytest.mark.parametrize("is_sync", [False, True])
def test_a_step_that_was_cancelled_loses_its_race_again(play, is_sync):
    late, starts, paths = threading.Event(), [], []

    async def slow():
        starts.append(1)
        while not late.is_set():
            await asyncio.sleep(0.01)

    def slow_in_thread():
        starts.append(1)
        late.wait(30)

    @workflow
    async def race():
        try:
            await asyncio.wait_for(step("slow", slow_in_thread if is_sync else slow), 0.3)
            paths.append("in time")
        except TimeoutError:
            paths.append("too late")
        late.set()
        await sleep("1h")

    assert play(race).status == "completed"
    assert paths == ["too late", "too late"]
    assert len(starts) <= 1


def test_a_wait_that_loses_a_race_is_withdrawn_and_takes_no_later_message(play):
    @workflow
    async def race():
        message, timer = asyncio.create_task(receive("First?")), asyncio.create_task(sleep("1h"))
        await asyncio.wait([message, timer], return_when=asyncio.FIRST_COMPLETED)
        return "first" if not message.cancel() else await receive("Second?")

    run = play(race)
    assert [request.prompt for request in run.waiting_for] == ["Second?"]
    run.send("Hello")

    assert play(race, run=run).output == "Hello"


def test_a_function_that_polls_its_own_wait_is_parked_and_not_failed(play):
    @workflow
    async def poll():
        asking = asyncio.create_task(approval("Go on?"))
        while not asking.done():
            await asyncio.sleep(0.01)
        return asking.result()

    run = play(AgentConfig(poll, tool_timeout=0.5))
    run.approve()

    assert play(poll, run=run).output is True


def test_a_retry_does_not_go_on_from_work_that_a_handler_has_undone(play, probe):
    def ask():
        return loop_client.with_options(base_url=url, max_retries=0).embeddings.create(model="scripted", input="")

    @workflow
    async def order():
        await step("reserve", work, "reserve")
        try:
            await step("ask", ask)
        except Exception:
            await step("release", work, "release")
            raise
        return await step("ship", work, "ship")

    replies = [(429, {}, {})]
    with serving(lambda *_: replies.pop() if replies else (200, {}, {"data": []})) as url:
        run = play(order)
        assert run.status == "failed" and '"release" has run since' in run.error.message
        run.retry()

        assert play(order, run=run).status == "failed"
    assert probe.starts == {"reserve": 1, "release": 1}


def test_a_retry_takes_again_every_gathered_step_that_has_failed(play, probe):
    is_broken, first_has_failed = True, threading.Event()

    async def first():
        return broken() if is_broken else 1

    def second():
        assert first_has_failed.wait(30)
        return broken() if is_broken else 2

    @workflow
    async def both():
        try:
            return await asyncio.gather(step("first", first), step("second", second))
        finally:
            first_has_failed.set()

    run = play(both)
    is_broken = False
    run.retry()

    assert play(both, run=run).output == [1, 2]


def test_steps_beside_a_failed_one_do_not_keep_it_from_a_retry(play):
    is_broken, has_failed = True, asyncio.Event()

    async def fragile():
        has_failed.set()
        return broken() if is_broken else "mended"

    async def chain():
        await has_failed.wait()
        return [await step(name, str, name) for name in "ab"]

    @workflow
    async def both():
        results = await asyncio.gather(chain(), step("fragile", fragile), return_exceptions=True)
        if isinstance(results[1], Exception):
            raise results[1]
        return results

    run = play(both)
    is_broken = False
    run.retry()

    assert play(both, run=run).output == [["a", "b"], "mended"]


def test_a_budget_stops_a_loop_that_is_inside_a_step(play):
    async def spend():
        current_call().report_usage(usd=1)

    async def loop():
        for number in range(10):
            await step(f"spend {number}", spend)

    @workflow
    async def outer():
        await step("loop", loop)

    run = play(outer, budget={"usd": 2})

    assert run.status == "blocked" and run.usage.usd <= 3


def test_a_stored_error_keeps_a_status_code_and_a_file_name(play):
    seen = []

    def fetch():
        request = httpx.Request("GET", "http://localhost/", headers={"authorization": "hunter2"})
        httpx.Response(404, request=request).raise_for_status()

    @workflow
    async def handle():
        try:
            await step("fetch", fetch)
        except httpx.HTTPStatusError as error:
            seen.append(error.response.status_code)
        try:
            await step("open", open, "/no/such/file")
        except FileNotFoundError as error:
            seen.append((error.filename, str(error)))
        await sleep("1h")

    assert play(handle).status == "completed"
    assert seen == [404, ("/no/such/file", "[Errno 2] No such file or directory: '/no/such/file'")] * 2


async def await_a_cancelled_task():
    (task := asyncio.create_task(asyncio.Event().wait())).cancel()
    await task


@pytest.mark.parametrize(
    ("function", "message"), [(lambda: next(iter([])), "StopIteration"), (await_a_cancelled_task, "was cancelled")]
)
def test_an_exception_that_asyncio_treats_apart_is_a_failure_like_any_other(play, function, message):
    @workflow
    async def odd():
        await step("odd", function, retries=1)

    run = play(odd)

    assert run.error.type == "RuntimeError" and message in run.error.message
    assert [event.data["ending"] for event in run.events() if event.type == "step.finished"] == ["retry", "raised"]

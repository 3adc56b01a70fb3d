"""Provider errors, time limits, and code that blocks the event loop."""

import asyncio

import pytest
from pydantic_ai import Agent, ModelRetry, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from support.provider import completion, serving
from support.scripted import agent, call, model, script
from support.stepping import agent_calling, in_background, make_due
from support.waiting import until
from turnkeeper import RunFailed
from turnkeeper_workers import AgentConfig

KEY = "sk-test-0123456789abcdefghij"
HELLO = completion({"role": "assistant", "content": "hello"})


@pytest.fixture
def settings(embedded_settings):
    return embedded_settings


def openai_agent(url, **options):
    return Agent(
        OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key=KEY)), name="agent", **options
    )


def delays(run):
    return [event.data["seconds"] for event in run.events() if event.type == "run.retrying"]


@pytest.mark.parametrize("status", [408, 429, 500, 503, 529])
def test_an_error_that_passes_is_retried_after_the_time_that_the_provider_names(client, make_stepper, status):
    replies = [HELLO, (status, {"retry-after": "120"}, {"error": {"message": "busy"}})]
    with serving(lambda body: replies.pop()) as url:
        stepper, run = make_stepper(openai_agent(url)), client.start("agent", "Hi")
        stepper.run()
        assert (run.refresh().status, run.waiting_for[0].kind, delays(run)) == ("waiting", "retry", [120])
        assert (len(replies), list(stepper.tickets)) == (1, []), "neither the SDK nor a message waits"

        make_due(stepper)
        stepper.run()

    assert (run.result(0), run.turns, len(run.messages())) == ("hello", 1, 2)


@pytest.mark.parametrize(
    ("status", "code", "error"),
    [
        (401, "invalid_api_key", "ModelAuthenticationError"),
        (400, "invalid_request_error", "ModelRequestRejectedError"),
        (429, "insufficient_quota", "ModelQuotaExceededError"),
    ],
)
def test_an_error_that_lasts_fails_at_once_with_its_cause_and_no_secret(client, make_stepper, status, code, error):
    with serving(lambda body: (status, {}, {"error": {"message": f"Refused {KEY}", "code": code}})) as url:
        run = client.start("agent", "Hi")
        make_stepper(openai_agent(url)).run()

    with pytest.raises(RunFailed, match=f"{error}: status_code: {status}.*Refused"):
        run.result(0)
    assert KEY not in run.model_dump_json() + "".join(event.model_dump_json() for event in run.events())


def test_a_provider_that_cannot_be_reached_is_retried(client, make_stepper):
    with serving(lambda body: HELLO) as url:
        pass
    run = client.start("agent", "Hi")
    make_stepper(openai_agent(url)).step()

    assert "ModelConnectionError" in run.refresh().reason


def test_the_backoff_grows_and_the_retries_end(client, make_stepper):
    stepper = make_stepper(AgentConfig(agent, max_retries=4))
    run = client.start("scripted", script([model(status=503, times=99)]))
    while stepper.step():
        make_due(stepper)

    assert all(2**n / 2 <= delay <= 2**n for n, delay in enumerate(delays(run))) and len(delays(run)) == 4
    assert "still failing after 4 retries" in run.refresh().error.message


def test_a_hung_model_is_retried(client, make_stepper):
    run = client.start("scripted", script([model(gate="never")]))
    make_stepper(AgentConfig(agent, model_timeout=0.1)).step()

    assert run.refresh().status == "waiting" and "ModelTimeout" in run.reason


@pytest.mark.parametrize("tool", ["work", "work_in_thread", "block_the_loop"])
def test_a_hung_tool_fails_the_run_and_is_named(client, make_stepper, probe, tool):
    run = client.start("scripted", script([call("hung", tool, gate="later")]))
    make_stepper(AgentConfig(agent, tool_timeout=0.2)).run()
    probe.open("later")

    with pytest.raises(RunFailed, match=f'ToolTimeout: The tool "{tool}" did not return within 0.2 s'):
        run.result(0)


def test_an_unsafe_tool_that_times_out_blocks_the_run(client, make_stepper):
    run = client.start("scripted", script([call("card", "charge", gate="never")]))
    make_stepper(AgentConfig(agent, tool_timeout=0.2)).run()

    assert (run.refresh().status, run.waiting_for[0].tool) == ("blocked", "charge")


def test_a_tool_that_blocks_the_loop_is_named_and_new_turns_go_on(client, make_stepper, probe, caplog):
    with serving(lambda body: HELLO) as url:
        stepper = make_stepper(agent, openai_agent(url))
        before = client.start("agent", "Opens a connection on the first loop")
        stepper.run()
        stuck = client.start("scripted", script([call("stuck", "block_the_loop", gate="go")]))
        with in_background(stepper.step):
            until(lambda: f'The tool "block_the_loop" of run {stuck.id} is blocking' in caplog.text)
            meanwhile = client.start("agent", "Hi")
            stepper.run()
            assert meanwhile.result(0) == "hello"
            probe.open("go")
        until(lambda: not stepper.user_code.loops.home.blockage)
        after = client.start("agent", "Hi")
        stepper.run()

    assert [run.result(0) for run in (before, stuck, after)] == ["hello", "done", "hello"]


def test_a_tool_that_ignores_cancellation_does_not_hold_the_turn(client, make_stepper, probe):
    async def stubborn():
        while not probe.is_open("later"):
            try:  # noqa: SIM105
                await probe.await_gate("later")
            except asyncio.CancelledError:
                pass

    run = client.start("agent", "Go")
    make_stepper(AgentConfig(agent_calling(stubborn), tool_timeout=0.1)).run()
    probe.open("later")

    assert run.refresh().error.type == "ToolTimeout"


@pytest.mark.parametrize("error", [SystemExit(3), KeyboardInterrupt(), asyncio.CancelledError()])
def test_a_tool_that_tries_to_leave_fails_only_its_run(client, make_stepper, error):
    async def leave():
        raise error

    bad, good = client.start("agent", "Go"), client.start("scripted", script([call("a")]))
    make_stepper(agent_calling(leave), agent).run()

    assert (bad.refresh().status, good.result(0)) == ("failed", "done")


def test_the_limit_on_turns_replaces_pydantic_ais_fifty_requests(client, make_stepper):
    stepper = make_stepper(agent_calling(lambda: "ok", times=55), remember=True)
    long, limited = client.start("agent", "Go"), client.start("agent", "Go", max_turns=3)
    stepper.run()

    assert (long.result(0), long.turns) == ("ok", 56)
    assert (limited.refresh().error.type, limited.turns, len(limited.messages())) == ("TurnLimitExceeded", 3, 7)


def test_a_response_that_breaks_a_usage_limit_is_still_counted(client, stepper):
    run = client.start("scripted", script([call("a")], [call("b")]), usage_limits=UsageLimits(input_tokens_limit=150))
    stepper.run()

    assert (run.refresh().error.type, run.usage.input_tokens, run.turns) == ("UsageLimitExceeded", 200, 2)


def test_retry_gives_a_tool_its_retries_back(client, make_stepper):
    answers = ["ok", ModelRetry("no"), ModelRetry("no")]

    def fussy():
        if isinstance(answer := answers.pop(), Exception):
            raise answer
        return answer

    stepper, run = make_stepper(agent_calling(fussy, times=3)), client.start("agent", "Go")
    stepper.run()
    assert run.refresh().error.type == "ToolRetriesExceeded"

    run.retry()
    stepper.run()

    assert run.result(0) == "ok"

"""What the OpenAI Agents SDK's adapter does where a plain run has nothing to compare with, and what it refuses."""

import asyncio
import json
import threading
from dataclasses import dataclass, field

import agents
import pytest
import sqlalchemy as sa
from agents import (
    Agent,
    GuardrailFunctionOutput,
    ModelSettings,
    RunConfig,
    RunContextWrapper,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    function_tool,
)
from agents.testing import ModelStep, ScriptedModel, assistant_message
from openai import AsyncOpenAI

from support.frameworks.openai_agents import Script, calls, reply, response_events
from support.provider import chunks_of, event_stream, serving
from support.waiting import event_types, results
from turnkeeper.store.db.tables import records
from turnkeeper_workers import AgentConfig, crash_test, sleep

CHAT, RESPONSES = agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel


@pytest.fixture
def script():
    """Its `faults` are given before its replies."""
    script = Script()
    script.faults = []
    with serving(lambda body: script.faults.pop(0) if script.faults else script(body)) as script.url:
        yield script


@pytest.fixture
def make(script):
    def make(name="desk", api=RESPONSES, model="gpt-4o", **options):
        return Agent(name, model=api(model, AsyncOpenAI(base_url=script.url, api_key="scripted")), **options)

    return make


@pytest.fixture
def play(client, make_stepper, finish, script):
    """Run an agent on these replies, with every call approved. `play.stepper` goes on with it."""

    def play(agent, *replies, start=None, **options):
        script.replies += replies
        play.stepper = make_stepper(AgentConfig(agent, **options))
        return finish(play.stepper, client.start(agent.name, "Go", **start or {}))

    return play


def tool(name, probe, **options):
    async def work(cents: int = 0) -> str:
        probe.note("start", f"{name} {cents}")
        return f"{name} ok"

    return function_tool(work, name_override=name, **options)


def said(body):
    return [item["content"] for item in body["input"] if item.get("role") == "user"]


CUT_OFF = chunks_of(reply({"messages": []}, "Half an answer")[2])[:2]
FAILED = {"id": "r", "object": "response", "status": "failed", "output": []}
FAILED |= {"error": {"code": "server_error", "message": "Try again"}}


@pytest.mark.parametrize(
    ("api", "stream", "fault"),
    [
        pytest.param(CHAT, True, event_stream(CUT_OFF), id="no finish reason"),
        pytest.param(CHAT, True, event_stream(CUT_OFF, end=b""), id="no end"),
        pytest.param(RESPONSES, True, event_stream(response_events("Half")[:-1], end=b""), id="no completed event"),
        pytest.param(
            RESPONSES, True, event_stream([{"type": "response.failed", "response": FAILED}]), id="failed event"
        ),
        pytest.param(RESPONSES, False, (200, {}, FAILED), id="failed"),
        pytest.param(RESPONSES, False, (200, {"content-type": "text/html"}, b"<h1>Gateway</h1>"), id="html"),
        pytest.param(CHAT, False, (200, {"content-type": "text/html"}, b"<h1>Gateway</h1>"), id="html chat"),
        pytest.param(RESPONSES, False, (200, {}, b""), id="blank"),
        pytest.param(RESPONSES, False, (503, {}, {"error": {"message": "Busy"}}), id="503"),
    ],
)
def test_a_response_that_broke_off_is_asked_for_again(make, play, script, api, stream, fault):
    script.faults.append(fault)
    run = play(make(api=api), "The whole answer", stream=stream)

    assert (run.result(0), run.messages()[-1].text) == ("The whole answer", "The whole answer")
    assert event_types(run).count("run.retrying") == 1


def test_an_agents_own_retry_policy_asks_again_within_the_turn(make, play, script):
    retry = agents.ModelRetrySettings(1, {"initial_delay": 0}, agents.retry_policies.http_status([503]))
    script.faults.append((503, {}, {"error": {"message": "Busy"}}))
    run = play(make(model_settings=ModelSettings(retry=retry)), "Done")

    assert (run.result(0), run.usage.requests, "run.retrying" in event_types(run)) == ("Done", 1, False)


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_at_its_token_limit_is_no_answer(make, play, script, stream):
    response = response_events("Half")[-1]["response"]
    response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    script.faults.append(
        event_stream([{"type": "response.incomplete", "response": response}]) if stream else (200, {}, response)
    )
    run = play(make(), stream=stream)

    assert (run.status, run.usage.requests) == ("failed", 1) and "max_output_tokens" in run.error.message


@pytest.mark.skipif(not hasattr(agents.Model, "with_turn_decision"), reason="this SDK has no progress messages")
@pytest.mark.parametrize("stream", [False, True])
def test_a_progress_message_is_not_the_answer(play, stream):
    model = ScriptedModel([ModelStep([assistant_message("Working")], end_turn=False), [assistant_message("Done")]])

    assert play(Agent("desk", model=model), stream=stream).result(0) == "Done"


def test_a_blocked_answer_leaves_the_transcript_and_a_retry_asks_again(make, play, script, finish):
    guardrail = agents.output_guardrail(lambda ctx, agent, output: GuardrailFunctionOutput(None, "secret" in output))
    script.faults.append(reply({}, "A secret"))
    run = play(make(output_guardrails=[guardrail]), "Nothing")
    assert (run.error.type, len(run.messages())) == ("OutputGuardrailTripwireTriggered", 1)
    run.retry()

    assert (finish(play.stepper, run).result(0), run.usage.requests) == ("Nothing", 2)


def test_a_stored_responses_calls_wait_for_the_input_guardrails(make, client, make_stepper, finish, script, probe):
    attempts = []

    @agents.input_guardrail
    async def slow(ctx, agent, prompt):
        attempts.append(prompt)
        if len(attempts) == 1:
            await asyncio.Future()
        for _ in range(500):  # Long enough for a call that starts beside it.
            await asyncio.sleep(0)
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    @function_tool
    async def later() -> str:
        probe.note("start", "later")
        await sleep(60)
        return "ok"

    script.replies.append(calls("later"))
    run = finish(make_stepper(make(tools=[later], input_guardrails=[slow])), client.start("desk", "Go"))

    assert (run.error.type, probe.starts) == ("InputGuardrailTripwireTriggered", {"later": 1})


def test_edited_arguments_pass_the_tools_guardrails(make, client, make_stepper, script, probe):
    @agents.tool_input_guardrail
    def at_most_100(data):
        is_dear = json.loads(data.context.tool_arguments)["cents"] > 100
        return ToolGuardrailFunctionOutput.reject_content("No") if is_dear else ToolGuardrailFunctionOutput.allow()

    script.replies += [calls("pay", cents=1), "Done"]
    pay = tool("pay", probe, needs_approval=True, tool_input_guardrails=[at_most_100])
    run, stepper = client.start("desk", "Go"), make_stepper(make(tools=[pay]))
    stepper.run()
    run.approve(args={"cents": 500})
    stepper.run()

    assert (script.results(), probe.starts) == (["No"], {})


def test_a_rule_for_approvals_is_not_passed_by_an_argument_in_another_form(make, client, make_stepper, script, probe):
    async def is_one(ctx, arguments, call_id):
        return arguments["cents"] == 1

    script.replies.append(calls("pay", cents="1"))
    run = client.start("desk", "Go")
    make_stepper(make(tools=[tool("pay", probe, needs_approval=is_one)])).run()

    assert ([each.kind for each in run.refresh().waiting_for], probe.starts) == (["approval"], {})


def test_an_inner_agents_call_can_be_denied_and_not_edited(make, client, make_stepper, script, probe):
    clerk = make("clerk", model="gpt-4o-mini", tools=[tool("pay", probe, needs_approval=True)])
    script.replies += [calls("ask", input="Pay"), calls("pay", cents=5), "Not paid", "Done"]
    run, stepper = client.start("desk", "Go"), make_stepper(make(tools=[clerk.as_tool("ask", "Ask.")]))
    stepper.run()
    assert [(each.tool, each.args) for each in run.refresh().waiting_for] == [("pay", {"cents": 5})]
    with pytest.raises(ValueError, match="arguments"):
        run.approve(args={"cents": 1})
    run.deny("Too dear")
    stepper.run()

    assert (run.result(0), probe.starts, script.sent[2]["input"][-1]["output"]) == ("Done", {}, "Too dear")
    assert run.usage.usd == pytest.approx(2 * 7e-5 + 2 * 4.2e-6)
    assert (run.usage.requests, run.usage.cache_read_tokens) == (4, 16)


def test_two_calls_with_one_id_never_share_a_result(make, play, script, probe):
    script.faults.append(reply({}, None, [("same", "pay", '{"cents": 1}'), ("same", "pay", '{"cents": 2}')]))
    run = play(make(tools=[tool("pay", probe)]), "Done")

    assert (run.error.type, probe.starts) == ("ModelBehaviorError", {})


def test_a_call_with_the_id_of_an_earlier_runs_call_gets_another(make, play, script, finish, probe):
    first, second = (reply({}, None, [("same", "pay", f'{{"cents": {cents}}}')]) for cents in (1, 2))
    script.faults += [first, reply({}, "One", mark="one"), second]
    run = play(make(tools=[tool("pay", probe)]), "Two")
    later = finish(play.stepper, run.follow_up("Again"))

    assert (later.result(0), probe.starts) == ("Two", {"pay 1": 1, "pay 2": 1})
    assert [it["call_id"] for it in script.sent[-1]["input"] if "call_id" in it] == ["same"] * 2 + ["same_2"] * 2


def test_a_chat_and_a_follow_up_stay_with_the_agent_that_answered(make, play, script, finish):
    desk = make(handoffs=[make("billing", instructions="Bill.")])
    run = play(desk, calls("transfer_to_billing"), "One", "Two", "Three", start={"chat": True})
    run.send("More", end=True)
    later = finish(play.stepper, finish(play.stepper, run).follow_up("Again"))

    assert (run.output, later.messages()[-1].text) == ("Two", "Three")
    assert said(script.sent[-1]) == ["Go", "More", "Again"]
    assert [body.get("instructions") for body in script.sent] == [None, "Bill.", "Bill.", "Bill."]


def test_runs_and_chats_share_a_session_that_their_deps_name(make, play, client, script, finish, tmp_path):
    def options(deps):
        return {"session": SQLiteSession(deps["user"], tmp_path / "sessions.db")}

    chat = play(
        make(),
        "One",
        "Two",
        "Three",
        "Four",
        "Five",
        start={"deps": {"user": "ada"}, "chat": True},
        run_options=options,
    )
    chat.send("More", end=True)
    finish(play.stepper, finish(play.stepper, chat).follow_up("Again"))
    for user in ("ada", "bob"):
        finish(play.stepper, client.start("desk", f"I am {user}", deps={"user": user}))

    assert [*map(said, script.sent[-2:])] == [["Go", "More", "Again", "I am ada"], ["I am bob"]]
    assert len(asyncio.run(options({"user": "ada"})["session"].get_items())) == 4 * 3


def test_a_session_that_failed_after_adding_a_turn_does_not_get_it_again(make, play, finish, tmp_path):
    class Unsure(SQLiteSession):
        async def add_items(self, items):
            await super().add_items(items)
            raise ConnectionError("The reply was lost")

    session = Unsure("ada", tmp_path / "sessions.db")
    run = play(make(), "Done", run_options=lambda _: {"session": session})
    assert run.error.type == "ConnectionError"
    run.retry()

    assert (finish(play.stepper, run).result(0), len(asyncio.run(session.get_items()))) == ("Done", 3)


@dataclass
class Shop:
    orders: dict
    token: str = "hunter2"
    lock: object = field(default_factory=threading.Lock)
    notes: list[str] = field(default_factory=list)


@function_tool
def order(ctx: RunContextWrapper[Shop], item: str) -> str:
    ctx.context.orders[item] = "placed"
    ctx.context.notes.append(item)
    return ", ".join(ctx.context.notes)


def test_only_what_a_run_changes_in_its_own_context_is_stored(make, play):
    orders = {"of another run": "placed"}
    replies = calls("order", item="tea"), calls("order", item="jam"), "Done"
    run = play(make(tools=[order]), *replies, deps=lambda: Shop(orders))

    assert (results(run), [*orders]) == (["tea", "tea, jam"], ["of another run", "tea", "jam"])
    with play.stepper.database.connect() as connection:
        stored = "".join(connection.scalars(sa.select(records.c.body)))
    assert "jam" in stored and "hunter2" not in stored and "of another run" not in stored


def test_a_change_to_the_context_that_cannot_be_stored_fails_the_run(make, play):
    @function_tool
    def connect(ctx: RunContextWrapper[Shop]) -> str:
        ctx.context.lock = threading.Lock()
        return "ok"

    run = play(make(tools=[connect]), calls("connect"), deps=lambda: Shop({}))

    assert run.error.type == "UnstorableValue" and "'lock' in its context" in run.error.message


def test_a_start_may_choose_the_model_and_its_settings(play, script):
    provider = agents.MultiProvider(openai_base_url=script.url, openai_client=None, openai_api_key="scripted")
    start = {"model": "openai:gpt-4o-mini", "model_settings": {"temperature": 0.5}}
    run = play(Agent("desk"), "Done", start=start, run_options=lambda _: {"run_config": {"model_provider": provider}})

    assert (run.result(0), script.sent[0]["model"], script.sent[0]["temperature"]) == ("Done", "gpt-4o-mini", 0.5)
    assert run.usage.usd == pytest.approx(4.2e-6)


def test_a_run_with_an_agent_that_is_gone_blocks(make, client, make_stepper, script, probe):
    script.replies += [calls("transfer_to_billing"), calls("pay", cents=1), "Done"]
    run, pay = client.start("desk", "Go"), tool("pay", probe, needs_approval=True)
    make_stepper(make(handoffs=[make("billing", tools=[pay])])).run()
    run.approve()
    make_stepper(make(handoffs=[make("accounts", tools=[pay])])).run()
    assert run.refresh().status == "blocked" and '"billing"' in run.reason
    run.resume()
    make_stepper(make(handoffs=[make("billing", tools=[pay])])).run()

    assert (run.result(0), probe.starts) == ("Done", {"pay 1": 1})


@pytest.mark.parametrize(
    ("agent", "config", "fix"),
    [
        ({"handoffs": [Agent("desk")]}, {}, "Rename one"),
        ({"tools": [agents.LocalShellTool(lambda _: "")]}, {}, "@function_tool"),
        ({}, {"unsafe_to_repeat": ["pya"]}, 'names "pya"'),
        ({}, {"run_options": lambda _: {"conversation_id": "c"}}, "use a session"),
        ({}, {"run_options": lambda _: {"session": SQLiteSession("ada")}}, "a file"),
        ({}, {"run_options": lambda _: {"run_config": RunConfig(run_handoff_input_guardrails=True)}}, "Leave it out"),
        ({"model_settings": ModelSettings(reasoning={"experimental": {"persistent": {"deadline": "24h"}}})}, {}, "off"),
    ],
)
def test_what_could_not_be_resumed_is_refused_before_a_request(make, play, script, agent, config, fix):
    run = play(make(**agent), **config)

    assert (run.error.type, script.sent) == ("InvalidInput", []) and fix in run.error.message


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_crash_test_follows_a_handoff(make, script, probe):
    script.replies += [calls("transfer_to_billing"), calls("pay", cents=1), "Done"]

    assert crash_test(make(handoffs=[make("billing", tools=[tool("pay", probe)])]), "Go") > 0
    assert len(script.sent) == 3


def test_a_thread_stays_with_its_agent_and_never_hears_a_refused_message(client, make, make_stepper, script):
    @agents.input_guardrail(run_in_parallel=False)
    def guard(ctx, agent, said):
        return GuardrailFunctionOutput(None, "forbidden" in str(said[-1]))

    billing = make("billing", instructions="You bill.", input_guardrails=[guard])
    script.replies += [calls("transfer_to_billing"), "First", "Third"]
    started = [client.start("desk", text, thread="t") for text in ("one", "forbidden", "three")]
    make_stepper(make(handoffs=[billing])).run()

    assert [run.refresh().status for run in started] == ["completed", "failed", "completed"]
    assert script.sent[-1]["instructions"] == "You bill." and "forbidden" not in str(script.sent)
    assert "sealed 0" in str(script.sent[-1]["input"])

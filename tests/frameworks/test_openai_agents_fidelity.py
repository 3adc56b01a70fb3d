"""Each feature of the OpenAI Agents SDK sends, does and answers what it does in `Runner.run`."""

import asyncio
import itertools
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import date
from types import NoneType

import agents
import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    ModelSettings,
    RunConfig,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    function_tool,
    handoff,
)
from agents.extensions.handoff_filters import remove_all_tools
from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from support.frameworks import openai_agents
from support.frameworks.openai_agents import Script, calls
from support.provider import serving
from support.stepping import losing_each_write
from turnkeeper_workers import AgentConfig

done, seen = [], []
"""What tools have done, which never repeats, and what hooks and guardrails have seen."""


class Seat(BaseModel):
    row: int
    day: date = date(2030, 1, 2)


@dataclass
class Trip:
    seats: list[Seat] = field(default_factory=list)
    reason: str = ""


@dataclass
class Case:
    agent: Agent
    replies: list
    options: dict = field(default_factory=dict)
    has_session: bool = False
    context: type = NoneType
    raises: str | None = None


@function_tool
async def look(ctx: RunContextWrapper, at: str = "it") -> str:
    done.append(f"look at {at} after {ctx.usage.requests} requests and {ctx.usage.total_tokens} tokens")
    return f"Saw {at}"


@function_tool(needs_approval=True)
async def pay() -> str:
    done.append("pay")
    return "Paid"


@function_tool
async def find_seat(row: int) -> Seat:
    done.append(f"find {row}")
    return Seat(row=row)


@function_tool
async def book(ctx: RunContextWrapper[Trip], row: int) -> dict:
    done.append(f"book {row}")
    ctx.context.seats.append(Seat(row=row))
    return {"booked": ctx.context.seats}


def verdict(name, trips=False, **options):
    async def check(ctx, agent, value):
        seen.append(f"{name} of {agent.name}: {value if name == 'output' else ''}")
        return GuardrailFunctionOutput(None, tripwire_triggered=trips)

    return getattr(agents, f"{name}_guardrail")(**options)(check)


def noting(base, whose):
    def hook(name):
        async def note(self, *arguments, **named):
            names = [each.name for each in (*arguments, *named.values()) if hasattr(each, "name")]
            seen.append(f"{whose} {name} {names}")

        return note

    return type("Noting", (base,), {name: hook(name) for name in dir(base) if name.startswith("on_")})()


def handoffs_there_and_back():
    desk = Agent("desk", instructions="Route.")
    desk.handoffs = [Agent("billing", instructions="Bill.", tools=[look], handoffs=[desk])]
    return Case(desk, [calls("transfer_to_billing"), calls("look"), calls("transfer_to_desk"), "Done"])


def a_handoff_with_input_and_a_filter():
    def note_reason(ctx, seat):
        done.append("hand off")
        ctx.context.reason = f"Row {seat.row}"

    seats = Agent("seats", instructions=lambda ctx, _: ctx.context.reason, tools=[look], output_type=Seat)
    link = handoff(seats, on_handoff=note_reason, input_type=Seat, input_filter=remove_all_tools)
    replies = [calls("look"), calls("transfer_to_seats", row=3, day="2030-01-02"), calls("look"), '{"row": 3}']
    return Case(Agent[Trip]("desk", tools=[look], handoffs=[link]), replies, context=Trip)


def a_handoff_beside_a_call_with_nested_history():
    desk = Agent("desk", tools=[pay], handoffs=[Agent("billing", tools=[look])])
    replies = [calls("pay", "transfer_to_billing"), calls("look"), "Done"]
    return Case(desk, replies, {"run_config": RunConfig(nest_handoff_history=True)}, has_session=True)


def guardrails_that_pass():
    checks = [verdict("input"), verdict("input", run_in_parallel=False)]
    desk = Agent("desk", tools=[look, pay], input_guardrails=checks, output_guardrails=[verdict("output")])
    return Case(desk, [calls("look"), calls("pay"), "Done"], has_session=True)


def an_input_guardrail_that_trips():
    desk = Agent("desk", input_guardrails=[verdict("input", trips=True, run_in_parallel=False)])
    return Case(desk, [], raises="InputGuardrailTripwireTriggered")


def an_output_guardrail_that_trips():
    desk = Agent("desk", tools=[look], output_guardrails=[verdict("output", trips=True)])
    return Case(desk, [calls("look"), "A secret"], has_session=True, raises="OutputGuardrailTripwireTriggered")


def tool_guardrails():
    @agents.tool_input_guardrail
    def not_the_first_row(data):
        refuses = data.context.tool_arguments == '{"row": 1}'
        return ToolGuardrailFunctionOutput.reject_content("Taken") if refuses else ToolGuardrailFunctionOutput.allow()

    @agents.tool_output_guardrail
    def not_the_last_row(data):
        hides = data.output.row == 9
        return ToolGuardrailFunctionOutput.reject_content("Hidden") if hides else ToolGuardrailFunctionOutput.allow()

    checks = {"tool_input_guardrails": [not_the_first_row], "tool_output_guardrails": [not_the_last_row]}
    desk = Agent("desk", tools=[function_tool(find_seat.__wrapped__, **checks)])
    return Case(desk, [*(calls("find_seat", row=row) for row in (1, 9, 5)), "Done"])


def a_tool_whose_result_is_the_output():
    desk = Agent("desk", tools=[find_seat], tool_use_behavior="stop_on_first_tool", output_type=Seat)
    return Case(desk, [calls("find_seat", row=4)])


def a_forced_tool_that_fails_and_one_that_times_out():
    @function_tool
    def broken() -> str:
        done.append("broken")
        raise OSError("The disk is full")

    @function_tool(timeout=0.01)
    async def stuck() -> str:
        done.append("stuck")
        return await asyncio.Future()

    desk = Agent("desk", tools=[broken, stuck], model_settings=ModelSettings(tool_choice="required"))
    return Case(desk, [calls("broken"), calls("stuck"), "Done"])


def a_context_that_tools_change():
    desk = Agent("desk", instructions=lambda ctx, _: f"So far: {ctx.context}", tools=[book, pay])
    return Case(desk, [calls("book", row=1), [*calls("book", row=2), *calls("pay")], "Done"], context=Trip)


def a_rule_for_approvals():
    async def is_dear(ctx, arguments, call_id):
        return arguments["row"] < 3

    desk = Agent("desk", tools=[function_tool(find_seat.__wrapped__, needs_approval=is_dear)])
    return Case(desk, [calls("find_seat", row=7), calls("find_seat", row=1), "Done"], has_session=True)


def an_agent_as_a_tool():
    scout = Agent("scout", instructions="Scout.", tools=[find_seat]).as_tool("ask_scout", "Ask the scout.")
    replies = [calls("ask_scout", input="Find one"), calls("find_seat", row=2), "Row 2", calls("look"), "Done"]
    return Case(Agent("desk", tools=[scout, look]), replies)


def an_approval_inside_an_agent_as_a_tool():
    clerk = Agent("clerk", instructions="Pay.", tools=[book, pay]).as_tool("ask_clerk", "Ask the clerk.")
    desk = Agent[Trip]("desk", instructions=lambda ctx, _: f"So far: {ctx.context}", tools=[clerk, look])
    replies = [calls("ask_clerk", input="Pay"), calls("book", row=1), calls("pay"), "It is paid", calls("look"), "Done"]
    return Case(desk, replies, context=Trip)


def too_many_turns():
    return Case(Agent("desk", tools=[look]), [calls("look")] * 2, {"max_turns": 2}, raises="MaxTurnsExceeded")


def a_handler_for_too_many_turns():
    options = {"max_turns": 2, "error_handlers": {"max_turns": lambda _: "I give up"}}
    return Case(Agent("desk", tools=[look]), [calls("look")] * 2, options, has_session=True)


def hooks():
    billing = Agent("billing", tools=[look, pay], hooks=noting(agents.lifecycle.AgentHooksBase, "billing"))
    desk = Agent("desk", tools=[look], handoffs=[billing], hooks=noting(agents.lifecycle.AgentHooksBase, "desk"))
    replies = [calls("look"), calls("transfer_to_billing"), calls("look"), calls("look", at="that"), "Done"]
    return Case(desk, replies, {"hooks": noting(agents.lifecycle.RunHooksBase, "run")})


CASES = [
    handoffs_there_and_back,
    a_handoff_with_input_and_a_filter,
    a_handoff_beside_a_call_with_nested_history,
    guardrails_that_pass,
    an_input_guardrail_that_trips,
    an_output_guardrail_that_trips,
    tool_guardrails,
    a_tool_whose_result_is_the_output,
    a_forced_tool_that_fails_and_one_that_times_out,
    a_context_that_tools_change,
    a_rule_for_approvals,
    an_agent_as_a_tool,
    an_approval_inside_an_agent_as_a_tool,
    too_many_turns,
    a_handler_for_too_many_turns,
    hooks,
]
EARLIER = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello again"}]


@pytest.fixture
def compare(client, make_stepper, finish, monkeypatch, tmp_path):
    """Gives what a plain run of a case does, and a function that gives the same for a run on Turnkeeper."""
    script, numbers = Script(), itertools.count()

    def prepare(make_case, api):
        """The agents name no model, so they get the SDK's default one."""
        case, openai = make_case(), AsyncOpenAI(base_url=url, api_key="scripted")
        provider = agents.OpenAIProvider(openai_client=openai, use_responses=api == "responses")
        case.options["run_config"] = replace(case.options.get("run_config", RunConfig()), model_provider=provider)
        script.replies = case.replies
        return case

    def observe(case, run):
        if session := case.has_session and agents.SQLiteSession(f"session {next(numbers)}", tmp_path / "sessions.db"):
            asyncio.run(session.add_items(EARLIER))
            case.options["session"] = session
        done.clear(), seen.clear(), script.sent.clear()
        output, error, usage = run()
        return {
            "sent": [*script.sent],
            "ending": (output, error),
            "usage": (usage.requests, usage.input_tokens, usage.output_tokens),
            "done": [*done],
            "seen": Counter(seen),
            "session": session and asyncio.run(session.get_items()),
        }

    def compare(make_case, api, **stepping):
        def plain():
            try:
                result = asyncio.run(openai_agents.run(first.agent, "Go", context=first.context(), **first.options))
            except agents.AgentsException as error:
                return None, type(error).__name__, error.run_data.context_wrapper.usage
            return to_jsonable_python(result.final_output), None, result.context_wrapper.usage

        def durable(start):
            run = finish(stepper, client.start("desk", "Go", **start))
            return run.output, run.error.type if run.error else run.reason, run.usage

        first, second = prepare(make_case, api), prepare(make_case, api)
        expected = observe(first, plain)
        assert (len(expected["sent"]), expected["ending"][1]) == (len(first.replies), first.raises)
        stepper = make_stepper(AgentConfig(second.agent, run_options=lambda _: second.options), **stepping)
        return expected, lambda **start: observe(second, lambda: durable(start))

    monkeypatch.setenv("OPENAI_DEFAULT_MODEL", "gpt-4o")
    with serving(script) as url:
        yield compare


@pytest.mark.parametrize("api", ["responses", "chat_completions"])
@pytest.mark.parametrize("case", CASES)
def test_a_run_equals_a_plain_one_streamed_or_not(compare, case, api):
    expected, run = compare(case, api, remember=True)

    assert run() == expected
    assert run(stream=True) == expected


@pytest.mark.parametrize("case", CASES)
def test_losing_the_turn_after_each_write_repeats_only_hooks_and_guardrails(compare, case, monkeypatch):
    expected, run = compare(case, "responses")
    for found, fatal in losing_each_write(monkeypatch, run):
        if (case, fatal) == (an_approval_inside_an_agent_as_a_tool, 2):
            # The call is in flight until its request for approval is stored, so the inner agent starts again.
            assert (found["sent"][-1], found["done"][1:3]) == (expected["sent"][-1], expected["done"][:2])
        else:
            assert found | {"seen": set(found["seen"])} == expected | {"seen": set(expected["seen"])}, fatal

"""In every framework, a run sends, does and answers what a plain one does: also with a crash at any write."""

import asyncio
from dataclasses import dataclass, field

import pytest
from pydantic import BaseModel

from support.scripted import call, model, script
from support.stepping import losing_each_write


class Report(BaseModel):
    score: int


@dataclass
class Scenario:
    turns: list
    options: dict = field(default_factory=dict)


SCENARIOS = {
    "an answer": Scenario([[model(text="Ünïcödé \u2028 😀")]]),
    "calls in a row": Scenario([[call("a")], [call("b", "work_in_thread")], [call("é" * 700)]]),
    "parallel calls": Scenario([[call("a", seconds=0.02), call("b", "work_in_thread"), call("c")]]),
    "the same call twice": Scenario([[call("a"), call("a")], [call("a")]]),
    "wrong arguments": Scenario([[call("a", seconds="soon"), call("b")]]),
    "approvals beside a call": Scenario(
        [[call("a", "guarded"), call("b"), call("c", "guarded")], [call("d", "guarded")]]
    ),
    "structured output": Scenario([[call("a")], [model(text='{"score": 7}')]], {"output_type": Report}),
}


def observed(probe):
    """What the server was sent and what the tools did, since the last look."""
    seen = [note["sent"] for note in probe.notes("request")], probe.starts
    (probe.folder / "probe.log").write_text("")
    return seen


def assert_transcript_is_what_was_sent(run, sent):
    *earlier, answer = run.messages()
    parts = [part for message in earlier for part in message.parts]
    calls = [each["id"] for message in sent for each in message.get("tool_calls") or ()]
    assert [part.tool_call_id for part in parts if part.part_kind == "tool-call"] == calls
    assert sorted(part.tool_call_id for part in parts if part.part_kind in ("tool-return", "retry-prompt")) == sorted(
        calls
    )
    assert [part.content for part in parts if part.part_kind == "user-prompt"] == [
        message["content"] for message in sent if message["role"] == "user"
    ]
    assert (answer.kind, answer.parts[-1].part_kind) == ("response", "text")


@pytest.mark.parametrize("how", ["cached", "uncached", "streamed"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_a_run_equals_a_plain_one(framework, build, client, make_stepper, finish, probe, name, how):
    prompt, options = script(*SCENARIOS[name].turns), SCENARIOS[name].options
    answer = asyncio.run(framework.plain(build(**options), prompt))
    sent, starts = observed(probe)

    run = client.start("agent", prompt, stream=how == "streamed")
    finish(make_stepper(build(**options), remember=how == "cached"), run)

    assert (framework.answer(run.result(0)), *observed(probe)) == (answer, sent, starts)
    usage, requests = run.usage, len(sent)
    assert (run.kind, usage.requests, usage.input_tokens, usage.output_tokens) == (
        "agent",
        requests,
        10 * requests,
        5 * requests,
    )
    assert usage.usd == pytest.approx(requests * 7.5e-5)
    assert_transcript_is_what_was_sent(run, sent[-1]["messages"])
    deltas = "".join(event.data["text"] for event in run.events() if event.type == "text.delta")
    assert deltas == (run.messages()[-1].text if how == "streamed" else "")


@pytest.mark.parametrize("name", SCENARIOS)
def test_losing_the_turn_after_each_write_changes_nothing(
    framework, build, client, make_stepper, finish, probe, monkeypatch, name
):
    prompt, options = script(*SCENARIOS[name].turns), SCENARIOS[name].options
    answer = asyncio.run(framework.plain(build(**options), prompt))
    sent, starts = observed(probe)
    stepper = make_stepper(build(**options))
    for run, fatal in losing_each_write(monkeypatch, lambda: finish(stepper, client.start("agent", prompt))):
        sent_now, starts_now = observed(probe)

        assert (framework.answer(run.result(0)), sent_now, run.usage.requests) == (answer, sent, len(sent)), fatal
        # The calls beside the one whose result was stored are in flight, and may run again.
        beside = max(len(turn) for turn in SCENARIOS[name].turns) - 1
        assert starts_now >= starts and (starts_now - starts).total() <= beside, fatal
        finished = [(it.data["turn"], it.data["call"]) for it in run.events() if it.type == "tool.finished"]
        assert len(finished) == len(set(finished)), fatal

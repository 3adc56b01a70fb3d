"""A conversation outlives its runs, in each framework."""

import base64
import json

import pytest
from pydantic_ai import BinaryContent

from support import frameworks
from support.provider import serving
from support.scripted import call, model, script
from support.scripted_server import MARKS, TOOLS, respond, text_of
from support.stepping import in_background
from support.waiting import event_types, until
from turnkeeper.store.run import records

PNG = BinaryContent(b"\x89PNG\xfb\xff\xfe", media_type="image/png")
PDF = BinaryContent(b"%PDF\xfb\xff\xfe", media_type="application/pdf")


def heard(probe):
    """The last request, with each script as its name. Each call must have its result."""
    messages = probe.notes("request")[-1]["sent"]["messages"]
    calls = [each["id"] for message in messages for each in message.get("tool_calls", ())]
    assert sorted(calls) == sorted(each["tool_call_id"] for each in messages if each["role"] == "tool")
    texts = [text_of(each) for each in messages if each["role"] != "system" and text_of(each)]
    return [json.loads(text)["name"] if text.startswith('{"turns"') else text for text in texts]


@pytest.fixture(params=["thread", "follow-up"])
def go_on(request, client):
    def go_on(run, prompt):
        return client.start("agent", prompt, thread="t") if request.param == "thread" else run.follow_up(prompt)

    return go_on


def test_each_run_begins_with_the_transcript_and_state_of_the_one_before(client, make_stepper, build, probe):
    started = [client.start("agent", script([call(name, "count")], name=name), thread="t") for name in "abc"]
    make_stepper(build()).run()

    assert heard(probe) == ["a", "1", "done", "b", "2", "done", "c", "3"]
    assert [run.refresh().usage.requests for run in started] == [2, 2, 2]
    assert client.thread_messages("t") == started[2].messages()
    assert len(started[0].messages()) == 4


def test_a_stop_keeps_what_was_done_and_closes_the_other_calls(client, make_stepper, build, probe, go_on):
    turns = [call("one", "count")], [call("two", "count"), call("slow", gate="never")]
    run, stepper = client.start("agent", script(*turns, name="a"), thread="t"), make_stepper(build())
    with in_background(stepper.run):
        until(lambda: event_types(run).count("tool.finished") == 2 and "slow" in probe.starts)
        run.send("Hurry")
        run.cancel()
    later = go_on(run, script([call("three", "count")], name="b"))
    stepper.run()

    unknown = heard(probe)[3]
    assert heard(probe) == ["a", "1", "2", unknown, "Hurry", "b", "3"] and "may or may not" in unknown
    assert (later.refresh().status, set(probe.starts.values())) == ("completed", {1})


def test_a_call_that_nobody_approved_is_not_made_by_the_next_run(client, make_stepper, build, probe, go_on):
    run, stepper = client.start("agent", script([call("pay", "guarded")], name="a"), thread="t"), make_stepper(build())
    stepper.run()
    run.cancel()
    later = go_on(run, script(name="b"))
    stepper.run()

    assert (later.refresh().status, probe.starts) == ("completed", {})
    assert heard(probe)[::2] == ["a", "b"] and "never given" in heard(probe)[1]


def test_text_that_a_stop_cut_off_stays_in_the_conversation(client, make_stepper, build, probe, go_on):
    prompt, stepper = script([model(text="Hello", halt="never")], name="a"), make_stepper(build())
    run = client.start("agent", prompt, thread="t", stream=True)
    with in_background(stepper.run):
        until(lambda: "text.delta" in event_types(run))
        run.cancel()
    probe.open("never")
    assert run.messages()[-1].text == "He"
    go_on(run, script(name="b"))
    stepper.run()

    assert heard(probe) == ["a", "He", "b"]


@pytest.mark.parametrize(
    ("turns", "options", "error", "before"),
    [
        ([[model(status=401)]], {}, "", []),
        ([[call("one", "count")], [model(status=401)]], {}, "", ["2"]),
        ([[call("one", "count")]], {"budget": {"tokens": 10}}, "BudgetSpent", None),
    ],
    ids=["at-once", "later", "budget"],
)
def test_a_failure_ends_one_answer(client, make_stepper, build, probe, go_on, turns, options, error, before):
    stepper = make_stepper(build())
    client.start("agent", script([call("zero", "count")], name="a"), thread="t")
    run = client.start("agent", script(*turns, name="b"), thread="t", **options)
    stepper.run()
    assert run.refresh().status == "failed" and error in run.error.type
    go_on(run, script(name="c"))
    stepper.run()

    said = heard(probe)
    assert said[:4] == ["a", "1", "done", "b"] and said[-1] == "c"
    assert before is None or said[4:-1] == before


@pytest.mark.parametrize("on_busy", ["queue", "interrupt"])
def test_a_message_that_the_model_refuses_does_not_fail_every_later_one(
    client, make_stepper, framework, probe, on_busy
):
    def refusing(body):
        return (400, {}, {"error": {"message": "Bad image"}}) if "poison" in json.dumps(body) else respond(body)

    with serving(refusing) as url:
        stepper = make_stepper(framework.build(url))
        client.start("agent", script(name="a"), thread="t")
        stepper.run()
        started = [client.start("agent", each, thread="t", on_busy=on_busy) for each in ("poison", script(name="c"))]
        stepper.run()

    assert heard(probe) == ["a", "done", "c"] and "message.left_out" in event_types(started[1])


def test_a_failure_by_chance_leaves_nothing_out(client, make_stepper, build, probe):
    for prompt in (script(name="a"), script([model(status=400)], name="b")):
        run = client.start("agent", prompt, thread="t", on_busy="interrupt")
    make_stepper(build()).run()

    assert (run.refresh().status, heard(probe)) == ("completed", ["a", "b"])


def test_messages_that_interrupt_before_any_turn_are_all_heard(client, make_stepper, build, probe):
    started = [client.start("agent", script(name=name), thread="t", on_busy="interrupt") for name in "abc"]
    assert [message.metadata for message in client.thread_messages("t")] == [{"pending": True}] * 3
    make_stepper(build()).run()

    assert [run.refresh().status for run in started] == ["cancelled", "cancelled", "completed"]
    assert heard(probe) == ["a", "b", "c"]


@pytest.mark.parametrize("other", frameworks.NAMES)
def test_another_agent_can_take_the_thread_over(client, make_stepper, build, url, probe, other):
    stepper = make_stepper(build(), frameworks.load(other).build(url, TOOLS, name="other", **MARKS))
    for agent, name in (("agent", "a"), ("other", "b"), ("agent", "c")):
        client.start(agent, script([call(name, "count")], name=name), thread="t")
    stepper.run()

    assert heard(probe) == ["a", "1", "done", "b", "2", "done", "c", "3"]
    assert [len(run.messages()) for run in client.list(thread="t")] == [12, 8, 4]


def test_a_run_of_a_thread_can_be_forked_and_the_fork_outlasts_it(client, make_stepper, build, probe):
    stepper = make_stepper(build())
    client.start("agent", script(name="a"), thread="t")
    run = client.start("agent", script([call("one", "count")], [call("two", "count")], name="b"), thread="t")
    stepper.run()
    turn = next(event.data["turn"] for event in run.events() if event.type == "tool.finished")
    forks = [run.fork(turn).pause(), run.fork(0, script(name="c")).pause()]
    assert client.prune(0) == 2

    for fork, expected in zip(forks, (["b", "1", "2"], ["c"]), strict=True):
        fork.resume()
        stepper.run()
        assert heard(probe) == ["a", "done", *expected]


@pytest.mark.parametrize("file", [PNG, PDF], ids=["image", "pdf"])
def test_a_prompt_and_a_message_can_have_files(client, make_stepper, build, probe, file):
    run, stepper = client.start("agent", [script([call("a", "guarded")]), file]), make_stepper(build())
    stepper.run()
    run.send(["Also this", file], key="once")
    run.approve()
    stepper.run()

    sent = json.dumps(probe.notes("request")[-1]["sent"]["messages"])
    assert sent.count(f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}") == 2
    prompts = [part for message in run.messages() for part in message.parts if part.part_kind == "user-prompt"]
    assert [part.content[1].data for part in prompts] == [file.data] * 2


def test_a_late_message_writes_no_more_than_an_early_one(client, make_stepper, build, monkeypatch):
    def write(connection, run, bodies, drop=(), write=records.write):
        written.extend([*bodies.values(), str(getattr(run, "columns", {}).get("checkpoint"))])
        write(connection, run, bodies, drop)

    def stored_after(messages):
        for _ in range(messages):
            client.start("agent", script([model(text="An answer. " * 200)]), thread="t")
            stepper.run()
        return sum(map(len, written))

    stepper, written = make_stepper(build(), remember=True), []
    monkeypatch.setattr(records, "write", write)
    sizes = [*map(stored_after, (3, 3, 12, 3))]

    assert sizes[3] - sizes[2] < 1.05 * (sizes[1] - sizes[0])

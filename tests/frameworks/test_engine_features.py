"""Each framework gets all of the engine."""

import json

import pytest
import sqlalchemy as sa

from support import frameworks
from support.scripted import call, model, script
from support.scripted_server import TOOLS, named
from support.stepping import in_background, take_over
from support.waiting import event_types, results, until
from turnkeeper import InvalidInput
from turnkeeper.store.db.tables import records
from turnkeeper_ops.web.dashboard import timeline
from turnkeeper_workers import crash_test

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
THREE = script([call("a")], [call("b")])


def test_responses_and_calls_are_events_and_a_waiting_call_is_in_the_transcript(client, make_stepper, build):
    run = client.start("agent", script([call("a")], [call("b", "guarded")]))
    make_stepper(build()).run()

    [request] = run.refresh().waiting_for
    assert (request.kind, request.tool, request.args) == ("approval", "guarded", {"label": "b"})
    assert [each for each in event_types(run) if each.startswith(("model", "tool"))] == [
        *("model.responded", "tool.called", "tool.finished", "model.responded", "tool.called")
    ]
    assert (run.messages()[-1].tool_calls[0].tool_name, run.usage.requests) == ("guarded", 2)


@pytest.mark.parametrize(
    ("answer", "starts", "told"),
    [
        (lambda run: run.approve(args={"label": "b"}), {"b": 1}, "b ok"),
        (lambda run: run.deny("Too late"), {}, "Too late"),
    ],
    ids=["edited", "denied"],
)
def test_what_a_person_decides_is_what_happens(client, make_stepper, build, probe, answer, starts, told):
    run, stepper = client.start("agent", script([call("a", "guarded")])), make_stepper(build())
    stepper.run()
    answer(run)
    stepper.run()

    assert (run.refresh().status, probe.starts) == ("completed", starts)
    assert told in probe.notes("request")[-1]["results"][0]


def test_an_approved_call_of_a_tool_that_is_gone_blocks(client, make_stepper, build, probe):
    run = client.start("agent", script([call("a", "guarded")]))
    make_stepper(build()).run()
    run.approve()
    make_stepper(build([named("renamed")], guarded=["renamed"])).run()
    assert run.refresh().status == "blocked" and '"guarded"' in run.reason
    run.resume()
    make_stepper(build()).run()

    assert (run.refresh().status, probe.starts) == ("completed", {"a": 1})


@pytest.mark.parametrize("budget", [{"tokens": 30}, {"usd": 0.00015}])
def test_a_budget_blocks_the_next_request(client, make_stepper, build, probe, budget):
    run, stepper = client.start("agent", THREE, budget=budget), make_stepper(build())
    stepper.run()
    assert (run.refresh().status, probe.requests) == ("blocked", {"1": 1, "2": 1})
    run.resume(budget=dict.fromkeys(budget))
    stepper.run()

    assert (run.refresh().status, probe.starts) == ("completed", {"a": 1, "b": 1})


@pytest.mark.parametrize("subject", ["model:openai:gpt-4o", "provider:openai"])
def test_a_limit_on_its_model_holds_it(client, make_stepper, build, probe, subject):
    client.set_limit(subject, concurrency=0)
    run = client.start("agent", THREE)
    make_stepper(build()).run()

    assert (run.refresh().status, probe.requests) == ("queued", {})


def test_the_engine_waits_out_a_passing_error_and_a_lasting_one_can_be_retried(
    client, make_stepper, build, finish, probe
):
    turns = [model(status=503), call("a")], [model(status=401)]
    run, stepper = client.start("agent", script(*turns)), make_stepper(build())
    stepper.run()
    assert (run.refresh().status, probe.requests) == ("waiting", {"1": 1})
    assert finish(stepper, run).status == "failed"
    run.retry()

    assert (finish(stepper, run).status, probe.starts, run.usage.requests) == ("completed", {"a": 1}, 2)


def test_a_tool_can_wait_and_keep_state(client, make_stepper, build, finish, probe):
    turns = [call("a", "count"), call("nap", "nap", seconds=3600), call("b")], [call("c", "count")]
    run, stepper = client.start("agent", script(*turns)), make_stepper(build())
    stepper.run()
    assert [each.kind for each in run.refresh().waiting_for] == ["sleep"]

    assert results(finish(stepper, run)) == ["1", "nap ok", "b ok", "2"]
    assert (probe.starts, set(probe.requests.values())) == ({"a": 1, "b": 1, "c": 1, "nap": 2}, {1})


@pytest.mark.parametrize("other", frameworks.NAMES)
def test_a_child_may_be_of_another_framework(client, make_stepper, build, url, finish, other):
    child, prompt = frameworks.load(other), script([call("a")], [model(text="Found")], name="child")
    run = client.start("agent", script([call("parent", "delegate", prompt=prompt, to="child")]))
    finish(make_stepper(build(), child.build(url, TOOLS, name="child")), run)

    assert child.answer(json.loads(results(run)[0])[0]) == "Found"
    assert (run.children, run.usage.requests, run.usage.tool_calls) == (1, 4, 2)


def test_an_unsafe_call_that_was_cut_off_is_not_repeated(client, make_stepper, build, probe):
    run, stepper = client.start("agent", script([call("pay", "charge", gate="go")])), make_stepper(build())
    with in_background(stepper.run):
        probe.wait_until(started={"pay"})
        take_over(stepper, run)
        probe.open("go")
    stepper.run()
    assert [(each.kind, each.tool) for each in run.refresh().waiting_for] == [("unsafe_call", "charge")]
    run.supply("It was paid")
    stepper.run()

    assert (results(run), probe.starts) == (["It was paid"], {"pay": 1})


def test_a_cancel_interrupts_a_request_and_a_retry_goes_on(client, make_stepper, build, probe):
    run, stepper = client.start("agent", script([call("a")], [model(gate="go")])), make_stepper(build())
    with in_background(stepper.run):
        until(lambda: "2" in probe.requests)
        run.cancel()
    probe.open("go")
    assert run.refresh().status == "cancelled"
    run.retry()
    stepper.run()

    assert (run.refresh().status, probe.starts) == ("completed", {"a": 1})


def test_a_message_joins_the_next_request_and_a_chat_waits_for_more(client, make_stepper, build, probe):
    run, stepper = client.start("agent", script([call("a", "guarded")]), chat=True), make_stepper(build())
    stepper.run()
    run.send("Hurry")
    run.approve()
    stepper.run()
    assert [each.kind for each in run.refresh().waiting_for] == ["message"]
    run.send("Thanks", end=True)
    stepper.run()

    assert run.refresh().status == "completed"
    assert [note["said"] for note in probe.notes("request")] == [[], ["Hurry"], ["Hurry", "Thanks"]]


def test_a_fork_keeps_its_turns_and_a_follow_up_the_conversation(client, make_stepper, build, probe):
    original, stepper = client.start("agent", script([call("a", "count")], [call("b", "count")])), make_stepper(build())
    stepper.run()
    turn = next(event.data["turn"] for event in original.events() if event.type == "tool.finished")
    fork = original.fork(turn)
    stepper.run()
    assert (results(fork), probe.starts, fork.refresh().usage.requests) == (["1", "2"], {"a": 1, "b": 2}, 2)

    later = fork.follow_up(script([call("c", "count")], name="later"))
    stepper.run()
    assert results(later) == probe.notes("request")[-1]["results"] == ["1", "2", "3"]


def test_a_transcript_can_be_the_history_of_a_start(client, make_stepper, build, probe):
    first, stepper = client.start("agent", script([call("a")])), make_stepper(build())
    stepper.run()
    second = client.start("agent", script(name="second"), message_history=first.messages())
    stepper.run()

    assert results(second) == probe.notes("request")[-1]["results"] == ["a ok"]


def test_the_crash_test_passes_and_asks_the_model_once(build, probe):
    assert crash_test(build(), script([call("a"), call("b", "guarded")])) > 0
    assert probe.requests == {"1": 1, "2": 1}


def test_a_late_turn_stores_no_more_than_an_early_one(client, make_stepper, build, probe):
    def stored_after(requests):
        while len(probe.requests) < requests:
            stepper.step()
        with stepper.database.connect() as connection:
            return connection.scalar(sa.select(sa.func.sum(sa.func.length(records.c.body))))

    client.start("agent", script(*[[call(f"{number:03}" * 300)] for number in range(40)]))
    stepper = make_stepper(build(), remember=True)
    sizes = [*map(stored_after, (3, 8, 33, 38))]

    assert sizes[3] - sizes[2] < 1.1 * (sizes[1] - sizes[0])


def test_arguments_that_a_tool_would_refuse_leave_its_request_open(client, make_stepper, build, probe):
    run, stepper = client.start("agent", script([call("a", "guarded")])), make_stepper(build())
    stepper.run()
    for wrong, cause in ({"lable": "b"}, "'label' is a required"), ({"label": ["b"]}, "label: .* is not of type"):
        with pytest.raises(InvalidInput, match=cause):
            run.approve(args=wrong)

    run.approve(args={"label": "b"}, by="ann")
    stepper.run()

    *_, ran = (each for each in timeline.entries([*run.events()]) if each.title == "guarded")
    assert (probe.starts, ran.code, ran.facts[:2]) == (
        {"b": 1},
        '{"label":"b"}',
        ["edited and approved by ann", "returned"],
    )
    [row] = client.usage("model")
    assert (bool(row.model), row.runs, row.usage.input_tokens) == (True, 1, run.refresh().usage.input_tokens)

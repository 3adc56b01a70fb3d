"""Approvals and results from outside."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic_ai import CallDeferred, Tool

from support.scripted import call, script
from support.stepping import agent_calling, around_saves, in_background, make_due
from support.waiting import event_types, results, until
from turnkeeper import InvalidInput, WrongStatus


def decisions(run):
    return [(event.data["decision"], event.data["by"]) for event in run.events() if event.type == "request.answered"]


def test_an_approval_parks_the_run_and_repeats_nothing(client, stepper, probe):
    run = client.start("scripted", script([call("free"), call("costly", "guarded")]))
    stepper.run()
    [request] = run.refresh().waiting_for
    assert (run.status, request.kind, request.tool, request.args) == (
        "waiting",
        "approval",
        "guarded",
        {"label": "costly"},
    )
    assert f"turnkeeper approve {run.id}" in run.reason and not stepper.tickets

    run.approve(by="ada")
    stepper.run()

    assert (run.result(0), run.waiting_for, decisions(run)) == ("done", [], [("approved", "ada")])
    assert probe.starts + probe.requests == {"free": 1, "costly": 1, "1": 1, "2": 1}
    with pytest.raises(WrongStatus, match="no open request"):
        run.approve()


def test_each_request_has_its_own_id_and_its_own_kind_of_answer(client, stepper, probe):
    turn = [call("a", "guarded"), call("b", "guarded"), call("c", "outside"), call("d", "outside")]
    run = client.start("scripted", script(turn, [call("e", "guarded")]))
    stepper.run()
    a, b, c, d = (request.id for request in run.refresh().waiting_for)
    assert run.waiting_for[2].metadata == {"ticket": "c"}
    with pytest.raises(InvalidInput, match=f"name one.*{a}.*{b}"):
        run.approve()
    with pytest.raises(WrongStatus, match="that can be approved"):
        run.approve(request=c)

    run.approve(request=a, args={"label": "edited"})
    stepper.run()
    run.deny("Too dear", request=b)
    run.supply({"price": 3}, request=c)
    run.deny("Nobody knows")
    stepper.run()

    assert results(run) == ["edited ok", "Too dear", {"price": 3}, "Nobody knows"]
    assert probe.starts == {"edited": 1, "c": 1, "d": 1}
    assert run.refresh().waiting_for[0].id not in (a, b, c, d), "the provider reused the call's id"


def test_a_request_that_nobody_answers_times_out(client, stepper, probe):
    run = client.start("scripted", script([call("a", "guarded"), call("b", "outside")]), answer_timeout="1h")
    stepper.run()
    assert run.refresh().waiting_for[0].until > run.created_at

    make_due(stepper)
    with pytest.raises(WrongStatus, match="timed out"):
        run.approve()
    stepper.run()

    assert results(run) == ["Nobody answered in time, so the call was not made."] * 2
    assert (run.result(0), probe.starts, decisions(run)) == ("done", {"b": 1}, [("timeout", None)] * 2)


def test_an_approval_before_the_run_has_parked_is_not_lost(client, stepper, monkeypatch):
    run = client.start("scripted", script([call("a", "guarded")]))

    def save_then_approve(_, changes):
        yield
        if changes.requests:
            assert run.approve().status == "running"

    around_saves(monkeypatch, save_then_approve)
    stepper.run()

    assert (run.result(0), results(run)) == ("done", ["a ok"])


def test_of_answers_at_once_exactly_one_applies(client, stepper, probe):
    run = client.start("scripted", script([call("a", "guarded")]))
    stepper.run()

    def answer(number):
        with contextlib.suppress(WrongStatus):
            (client.approve if number % 2 else client.deny)(run.id, by=str(number))
            return number

    with ThreadPoolExecutor(8) as pool:
        [winner] = set(pool.map(answer, range(8))) - {None}
    stepper.run()

    assert decisions(run) == [("approved" if winner % 2 else "denied", str(winner))]
    assert probe.starts["a"] == winner % 2


def test_an_answer_against_its_time_out_has_exactly_one_winner(client, stepper, probe):
    runs = [client.start("scripted", script([call(str(n), "guarded")]), answer_timeout=0.004 * n) for n in range(20)]
    accepted = set()
    with in_background(lambda: until(lambda: stepper.run() or not client.list(status="waiting"))) as working:
        while not working.done():
            for number, run in enumerate(runs):
                with contextlib.suppress(WrongStatus):
                    client.approve(run.id)
                    accepted.add(str(number))
    stepper.run()

    assert all(run.result(0) and len(decisions(run)) == 1 for run in runs)
    assert set(probe.starts) == accepted and "0" not in accepted


def test_a_request_is_asked_again_after_a_cancel_and_a_retry(client, stepper):
    run = client.start("scripted", script([call("a", "guarded")]))
    stepper.run()
    run.cancel()
    run.retry()
    stepper.run()

    run.pause().approve().resume()
    stepper.run()

    assert run.result(0) == "done" and event_types(run).count("request.opened") == 2


def test_an_agent_with_an_output_validator_can_wait_too(client, make_stepper):
    agent = agent_calling(Tool(lambda: "paid", name="pay", requires_approval=True))
    agent.output_validator(lambda output: output.upper())
    stepper, run = make_stepper(agent), client.start("agent", "Go")
    stepper.run()
    run.approve()
    stepper.run()

    assert run.result(0) == "PAID"


def test_a_call_can_be_approved_and_then_made_outside(client, make_stepper):
    def order(item: str = "tea"):
        raise CallDeferred

    stepper, run = make_stepper(agent_calling(Tool(order, requires_approval=True))), client.start("agent", "Go")
    stepper.run()
    run.approve(args={"item": "coffee"})
    stepper.run()
    assert [(request.kind, request.args) for request in run.refresh().waiting_for] == [("external", {"item": "coffee"})]
    run.supply("delivered")
    stepper.run()

    assert run.result(0) == "delivered"
    assert [event.data.get("args") for event in run.events() if event.type == "request.answered"] == [
        '{"item":"coffee"}',
        None,
    ]

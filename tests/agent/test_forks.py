"""New runs from past turns."""

import pytest

from support.scripted import call, script
from support.waiting import results
from turnkeeper import InvalidInput
from turnkeeper_workers.kinds.pydantic_ai import run_state

LONG = "x" * 1000
STEPS = script([call(LONG, "count")], [call("b", "count")], [call("c", "count")])


def test_a_fork_keeps_the_first_turns_and_leaves_the_original_alone(client, stepper, probe):
    original = client.start("scripted", STEPS, labels={"order": "42"})
    stepper.run()
    before = original.refresh().model_dump(), original.messages(), list(original.events())

    fork = original.fork(2, "Be brief")
    stepper.run()

    assert (fork.result(0), results(fork), fork.labels) == ("done", [1, 2, 3], {"order": "42"})
    assert (fork.turns, fork.usage.requests, probe.starts) == (4, 2, {LONG: 1, "b": 1, "c": 2})
    assert probe.notes("request")[-1]["said"] == ["Be brief"]
    assert (original.refresh().model_dump(), original.messages(), list(original.events())) == before

    again = fork.fork(1)
    stepper.run()
    assert results(again) == [1, 2, 3]


def test_a_fork_can_start_over_or_change_the_model(client, stepper):
    original = client.start("scripted", script([call("a")]))
    stepper.run()

    over, other = original.fork(0, script([call("z")])), original.fork(1, model="test")
    stepper.run()

    assert results(over) == ["z ok"]
    assert [message.model_name for message in other.messages()[1::2]] == ["scripted", "test"]


@pytest.mark.parametrize(
    ("turn", "message"),
    [(9, "no finished turn 9. Pick one from 0 .* to 2"), (-1, "no finished"), (2, "needs a prompt")],
)
def test_a_turn_that_cannot_be_forked_says_why(client, stepper, turn, message):
    original = client.start("scripted", script([call("a")]))
    stepper.run()

    with pytest.raises(InvalidInput, match=message):
        original.fork(turn)


def test_a_long_fork_knows_which_messages_are_its_own(client, stepper, monkeypatch):
    original = client.start("scripted", script(*[[call(str(n))] for n in range(8)]))
    stepper.run()
    places, capture = set(), run_state.capture

    def noting(run, *more):
        places.add(len(run.all_messages()) - len(run.new_messages()))
        return capture(run, *more)

    monkeypatch.setattr(run_state, "capture", noting)
    fork = original.fork(5)
    stepper.run()

    assert places == {[message.run_id for message in fork.messages()].index(fork.id)}

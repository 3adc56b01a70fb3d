"""Runs that a release stored go on in today's code.

`released/N.sql` is an embedded store at schema N. `released/COMMIT/` has the stores that `released/make` had that
commit leave: `released/workers.py` says how far each of their runs had come.
"""

import sqlite3
from contextlib import closing

import pytest

from store.released import folders
from store.released.agents import AGENTS, GATE, LONG, contents
from store.released.loading import RELEASED, loader, upgrade
from support.repos import git, notes
from support.scripted import agent, call, script
from support.stepping import make_due
from support.waiting import event_types, until
from support.yard import Yard, kill_commands
from turnkeeper import Client, Settings
from turnkeeper_workers.testing.stepper import Stepper

SCRIPTS = {
    "completed": script([call("é" * 700)]),
    "approval": script([call("counted", "count")], [call("done"), call("asked", "guarded")], [call("again", "count")]),
    "asleep": script([call("nap", "nap", seconds=3600)]),
    "parent": script([call("parent", "delegate", prompts=[script([call("child", "guarded")], name="child")])]),
    "interrupted": script([call("stored")], [call("next")]),
}


@pytest.mark.parametrize("dump", sorted(RELEASED.glob("*.sql")), ids=lambda path: path.name)
def test_what_a_release_stored_opens_whole_and_goes_on(dump, tmp_path, probe):
    (home := tmp_path / "home").mkdir()
    with closing(sqlite3.connect(home / "turnkeeper.db")) as connection:
        connection.executescript(dump.read_text(encoding="utf-8"))

    with Client(settings := Settings(home=home)) as client, closing(Stepper([agent], settings)) as stepper:
        runs = {run.key: run for run in client.list() if run.key}
        for name in ("approval", "parent"):
            runs[name].approve()
        make_due(stepper)
        stepper.run()

        assert {name: run.result(0) for name, run in runs.items()} == dict.fromkeys(SCRIPTS, "done")
        assert set(probe.starts) & {"é" * 700, "counted", "done", "stored"} == set()
        assert runs["completed"].messages()[2].parts[0].content == "é" * 700 + " ok"
        assert runs["approval"].messages()[-2].parts[0].content == 2, "the tools' state has come along"
        runs["fork"] = runs["completed"].fork(1)
        stepper.run()
        assert runs["fork"].result(0) == "done"


@pytest.fixture(params=sorted(path.parent.name for path in RELEASED.glob("*/embedded")))
def store(request, mode):
    return RELEASED / request.param / mode


@pytest.fixture(params=["embedded", "fleet"])
def mode(request):
    return request.param


@pytest.fixture
def upgraded(request, store, tmp_path):
    return upgrade(request, store, tmp_path)


@pytest.fixture
def pinned(store, upgraded, probe, closing):
    probe.open(GATE)
    return loader(store, upgraded, AGENTS, probe, closing)


@pytest.mark.parametrize(("name", "status"), [("cut_off", "running"), ("taken_over", "queued")])
def test_a_turn_cut_off_between_two_calls_keeps_all_that_the_finished_one_did(pinned, name, status):
    it = pinned(name)
    assert it.run.status == status

    assert it.finish() == "done"
    assert (it.requests, it.calls) == ([3, 4, 5], ["unfinished", "later"])
    assert it.shown[-1] == [
        *("Go", ["earlier"], ["earlier", "finished"], "unfinished ok", "Soon"),
        *(["earlier", "finished", "later"], "early", "When idle"),
    ]
    it.assert_used(5, 4, more_input=5000)


@pytest.mark.parametrize("name", ["unsafe_blocked", "unsafe_cut_off"])
def test_an_unsafe_call_in_doubt_waits_for_an_operator(pinned, name):
    it = pinned(name)
    [request] = it.go_on().waiting_for
    assert (it.run.status, request.kind, request.args["label"], it.calls) == ("blocked", "unsafe_call", "in doubt", [])
    if name == "unsafe_blocked":
        it.run.supply("it went through")
        result, calls = "it went through", []
    else:
        it.run.approve()
        result, calls = "in doubt ok", ["in doubt"]

    assert it.finish() == "done"
    assert (it.requests, it.calls, it.shown) == ([2], calls, [["Go", "paid ok", result]])
    it.assert_used(2, 2)


@pytest.mark.parametrize(
    ("name", "output", "requests", "retries", "tool_calls"),
    [
        ("tool_retries", "done", [3, 4, 5], [("flaky 2", 2), ("flaky 3", 3)], 1),
        ("tool_retries_cut_off", "done", [4, 5], [("flaky 3", 3), ("shaky 2", 2), ("shaky 3", 3)], 2),
        ("output_retries", "done", [3, 4], [("validate c", 2), ("validate done", 3)], 0),
        ("validator_cut_off", "done", [4], [("validate done", 3), ("validate held", 2)], 0),
        ("output_retries_cut_off", 3, [4], [("unfinished", 0), ("validate 3", 3)], 1),
    ],
)
def test_used_retries_still_count(pinned, name, output, requests, retries, tool_calls):
    it = pinned(name)

    assert it.finish() == output
    assert (it.requests, it.retries) == (requests, retries)
    it.assert_used(requests[-1], tool_calls)


def test_messages_that_were_enqueued_or_sent_arrive_once_and_at_their_time(pinned):
    it = pinned("undelivered")

    assert it.finish() == "done"
    assert (it.requests, it.calls) == ([2, 3, 4], ["later"])
    assert it.shown[0] == ["Go", ["finished"], "Soon", "From outside"]
    assert it.shown[-1] == [*it.shown[0], "later ok", "early", "When idle"]
    it.assert_used(4, 2, more_input=5000)


@pytest.mark.parametrize(
    ("name", "requests", "compactions", "held"),
    [
        ("compacted", [4, 5], 0, []),
        ("compaction_requested", [3, 4, 5], 1, []),
        ("compaction_cut_off", [3, 4, 5], 1, ["unfinished"]),
    ],
)
def test_a_history_is_compacted_once(pinned, probe, name, requests, compactions, held):
    it = pinned(name)

    assert it.finish() == "done"
    assert (it.requests, len(probe.notes("compaction"))) == (requests, compactions)
    assert it.calls == [*held, *["next"] * compactions, "last"]
    assert it.shown[-1] == ["Summary", "shrink ok", *(f"{label} ok" for label in held), "next ok", "last ok"]
    it.assert_used(5, 4 + len(held))


def test_a_parked_tool_finds_its_children_by_their_prompts_and_by_their_positions(pinned):
    it = pinned("parent", "child")
    assert (it.run.status, it.run.children) == ("waiting", 4)

    assert it.finish() == "done"
    outputs = ["quick done", "slow done", "quick-varying done", "slow-varying done"]
    assert (it.run.children, it.shown[-1]) == (4, ["Go", "finished ok", outputs])
    assert (it.requests, set(it.calls)) == ([2, 2, 2], {"parked"})
    assert sorted(shown[0].split()[0] for shown in it.shown) == ["Go", "slow", "slow-varying"]
    it.assert_used(2 + 4 * 2, 2 + 4)


def test_a_parked_tool_sleeps_on_and_does_not_sleep_again(pinned):
    it = pinned("asleep")
    assert ([request.kind for request in it.go_on().waiting_for], it.calls) == (["sleep"], [])
    make_due(it.stepper)

    assert it.finish() == "done"
    assert (it.requests, it.calls, it.shown) == ([2], ["parked"], [["Go", "finished ok", "rested"]])
    it.assert_used(2, 2)


def test_a_parked_tool_keeps_the_message_that_it_had_and_gets_the_next(pinned):
    it = pinned("listening")
    assert [request.prompt for request in it.go_on().waiting_for] == ["Second?"]
    it.run.send("two")

    assert it.finish() == "done"
    assert (it.requests, it.calls, it.shown) == ([2], ["parked"], [["Go", "finished ok", ["one", "two"]]])
    it.assert_used(2, 2)


@pytest.mark.parametrize("name", ["approval_open", "approval_answered"])
def test_approvals_apply_to_their_own_calls(pinned, name):
    it = pinned(name)
    if name == "approval_open":
        requests = {request.args["label"]: request.id for request in it.go_on().waiting_for}
        it.run.approve(request=requests["wanted"], args={"label": "edited"})
        it.run.deny("Not that", request=requests["unwanted"])

    assert it.finish() == "done"
    assert (it.requests, it.calls) == ([2, 3], ["edited", "later"])
    assert it.shown[-1] == ["Go", ["finished"], "edited ok", "Not that", ["finished", "later"]]
    it.assert_used(3, 3)


def test_a_chat_takes_its_next_message(pinned):
    it = pinned("chat")
    assert [request.prompt for request in it.go_on().waiting_for] == ["two"]
    it.run.send("Once more")
    assert [request.prompt for request in it.go_on().waiting_for] == ["three"]
    it.run.send(end=True)

    assert it.finish() == "three"
    assert (it.requests, it.calls) == ([4, 5], ["later"])
    assert it.shown[-1] == ["Go", ["earlier"], "one", "Again", "two", "Once more", ["earlier", "later"]]
    it.assert_used(5, 2)


def test_a_completed_run_is_read_forked_and_followed_up(pinned):
    it = pinned("completed")
    completed, history = it.run, ["Go", [LONG], [LONG, "second"], "done"]
    assert (it.finish(), contents(completed.messages()), it.requests) == ("done", history, [])
    assert completed.messages()[0].instructions.split() == ["Be", "careful."] * 60
    it.assert_used(3, 2)

    it.run = completed.fork(1)
    assert (it.finish(), contents(it.run.messages())) == ("done", history)
    assert (it.requests, it.calls) == ([2, 3], ["second"])

    it.run = completed.follow_up("More")
    assert it.finish() == "done again"
    assert (it.requests, it.calls) == ([2, 3, 4, 5], ["second", "followed"])
    assert it.shown[-1] == [*history, "More", [LONG, "second", "followed"]]
    it.assert_used(2, 1)


def test_plans_that_were_lost_before_and_after_the_push_land_one_merge_each(request, upgraded, tmp_path, monkeypatch):
    request.addfinalizer(lambda: kill_commands(tmp_path))
    for name, value in folders.git_environment(tmp_path).items():
        monkeypatch.setenv(name, value)

    with closing(Yard(upgraded)) as yard:
        yard.allow(*map(folders.url_of, folders.PLANS))
        runs = {run.key: run for run in yard.client.list(name="test") if run.key}
        remotes = {name: tmp_path / "remotes" / f"{name}.git" for name in folders.PLANS}
        assert [git(remote, "rev-list", "--count", "--merges", "trunk") for remote in remotes.values()] == ["0", "1"]
        until(lambda: yard.stepper.run() or "running" not in {yard.job(run).status for run in runs.values()}, pause=0.1)

        for name, remote in remotes.items():
            merged = yard.finish(runs[name]).result(0)["repos"]["app"]["merged"]
            job = yard.job(runs[name])
            recorded = next(event.data["new"] for event in job.events() if event.type == "merge.recorded")
            assert (
                merged == recorded == git(remote, "rev-parse", "trunk") == git(remote, "rev-list", "--merges", "trunk")
            )
            assert git(remote, "ls-tree", "--name-only", "trunk").split() == ["README", "ours", "theirs"]
            assert git(remote, "reflog", "--format=%gs", "trunk") == "push"
            assert (event_types(job).count("merge.landed"), runs[name].usage.attempts) == (1, 1)
        assert notes() == [], "neither the agent nor the repository's test has run again"
        for tickets in yard.client.list(name=folders.TICKETS):  # Its open ticket has a workspace too.
            yard.allow(folders.url_of(folders.TICKETS))
            tickets.cancel()
            yard.finish(tickets)
        yard.assert_is_tidy()

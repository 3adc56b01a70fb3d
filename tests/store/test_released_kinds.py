"""Workflows, each framework, threads, tickets, limits, blobs and encryption, as a release has left them."""

import pytest

from store.released import folders
from store.released.agents import GATE
from store.released.every_kind import AGENTS, FRAMEWORKS, KEY
from store.released.loading import RELEASED, loader, upgrade
from support.repos import git, notes
from support.waiting import event_types
from support.yard import Yard, kill_commands

COMMITS = sorted(path.parent.name for path in RELEASED.glob("*/encrypted"))
MODES = ("embedded", "fleet", "encrypted")


@pytest.fixture(params=[f"{commit}/{mode}" for commit in COMMITS for mode in MODES])
def store(request):
    return RELEASED / request.param


@pytest.fixture
def upgraded(request, store, tmp_path):
    return upgrade(request, store, tmp_path, **({"encryption_keys": KEY} if store.name == "encrypted" else {}))


@pytest.fixture
def pinned(store, upgraded, probe, closing):
    probe.open(GATE)
    return loader(store, upgraded, AGENTS, probe, closing)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_turn_cut_off_between_two_calls_repeats_only_the_unfinished_one(pinned, framework):
    it = pinned(f"{framework}_cut_off")
    assert it.run.status == "running"

    it.finish()
    assert (it.requests, it.calls) == (["Cut off 3", "Cut off 4"], ["held", "later"])
    assert it.shown[-1] == ["Cut off", "earlier of 1", "finished ok", "held ok", "later of 4"]
    assert it.run.messages()[-1].text == "Cut off done"
    it.assert_used(4, 4)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_open_approval_is_answered_with_other_arguments(pinned, framework):
    it = pinned(f"{framework}_asking")
    assert [(each.tool, each.args) for each in it.go_on().waiting_for] == [("guarded", {"label": "wanted"})]
    it.run.approve(args={"label": "edited"})

    it.finish()
    [[*before, result]] = it.shown
    assert (it.requests, it.calls, before) == (["Ask 3"], ["edited"], ["Ask", "earlier of 1"])
    assert result.endswith("edited of 2")  # LangChain puts a note on the edit before it.
    it.assert_used(3, 2)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_thread_goes_on_in_order_with_all_that_was_said(pinned, framework):
    it = pinned(f"{framework}_thread")
    last, asking, first = it.run._client.list(name=it.run.name)
    assert [run.status for run in (first, asking, last)] == ["completed", "waiting", "waiting"]
    asking.approve()

    it.finish()
    assert (it.requests, it.calls) == (["Ask 3", "Next 1", "Next 2"], ["wanted", "next"])
    assert it.shown[-1] == [
        *("Plain", "earlier of 1", "Plain done"),
        *("Ask", "earlier of 1", "wanted of 2", "Ask done"),
        *("Next", "next of 3"),
    ]


def test_a_loop_cut_off_in_a_streaming_step_keeps_its_input_and_voids_the_draft(pinned):
    it = pinned("looping")

    assert it.finish() == ["round 0 of 1", "round 1 of 2", "round 2 of 3", "finished ok", "held ok"]
    assert it.calls == ["held"]
    assert [each for each in event_types(it.run) if "text" in each] == ["text.delta", "text.void", "text.delta"]


def test_a_waiting_workflow_keeps_its_childs_output_and_its_big_value(pinned):
    it = pinned("publishing", "drafter")
    it.go_on().approve()

    assert (it.finish(), it.requests, it.calls, it.run.children) == (["Plain done", True, True], [], [], 1)


def test_a_run_that_a_limit_holds_goes_on_when_it_is_lifted(pinned):
    it = pinned("limited")
    it.stepper.run()
    assert ("group:closed" in it.run.refresh().reason, it.requests) == (True, [])

    it.run._client.set_limit("group:closed")
    assert it.finish() == "Plain done"


def test_the_open_ticket_merges_and_another_run_takes_only_the_new_one(
    request, store, upgraded, closing, tmp_path, monkeypatch
):
    if store.name == "encrypted":
        pytest.skip("It has no plans.")
    request.addfinalizer(lambda: kill_commands(tmp_path))
    for name, value in folders.git_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    yard = closing(Yard(upgraded))
    yard.allow(folders.url_of(folders.TICKETS))
    [first] = yard.client.list(name=folders.TICKETS)

    yard.job(first, "ticket-b").approve()
    assert yard.finish(first).status == "completed"
    second = yard.run(folders.tickets_plan("a", "b", "c"))

    assert (notes(), second.children) == (["c"], 1)
    remote = tmp_path / "remotes" / f"{folders.TICKETS}.git"
    assert git(remote, "ls-tree", "--name-only", "trunk").split() == ["README", "a", "b"]

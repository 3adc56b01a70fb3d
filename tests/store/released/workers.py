"""Two workers, one after the other, that bring each run to its state and are then killed. See `generate.py`."""

import os
import signal
import sys
import threading
import traceback
from pathlib import Path

from store.released import agents, every_kind
from store.released.folders import PLANS, TICKETS, tickets_plan, url_of
from support.probe import Probe
from support.repos import MERGE, Repo, agent, gate, git, note, plan
from support.stepping import make_due
from support.waiting import event_types, until
from support.yard import Yard
from turnkeeper import Client, Settings
from turnkeeper.store.db import vault
from turnkeeper_workers.coding.git import landing
from turnkeeper_workers.testing.stepper import Stepper

AGENTS = agents.AGENTS | every_kind.AGENTS
BY = "someone"


def in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


class Worker:
    """It takes the turns of one run at a time, and leaves the other tickets to be lost."""

    def __init__(self):
        self.client, self.stepper = Client(), Stepper(AGENTS.values(), Settings(), slots=256)

    def start(self, name, turns=0, **options):
        return self.step(self.client.start(name, "Go", key=name, **options), turns)

    def step(self, run, turns=1):
        for _ in range(turns):
            self.stepper.engine.take_turn(self._ticket(run))
        return run.refresh()

    def cut_off(self, name, turns, held, results):
        """After some whole turns, go on until the call `held` has started and the run has stored so many results."""
        run = self.start(name, turns)
        in_background(self.stepper.engine.take_turn, self._ticket(run))
        self._until_started(run, held, "tool.finished", results)

    def until_it_stands(self, run):
        while run.refresh().status == "queued":
            self.step(run)
        return run

    def until_held(self, run, event, results):
        """Go on until the call "held" has started, and the run has stored so many results."""

        def take_turns():
            while True:
                self.step(run)

        in_background(take_turns)
        self._until_started(run, "held", event, results)

    def _until_started(self, run, held, event, results):
        until(lambda: (run.id, held) in [(each["run"], each["label"]) for each in Probe().notes("start")], held)
        until(lambda: event_types(run).count(event) == results, f"the results of {run.name}")

    def _ticket(self, run):
        def find():
            self.stepper.dispatch()
            return next((ticket for ticket in self.stepper.tickets if ticket.run_id == run.id), None)

        self.stepper.tickets.remove(ticket := until(find, f"a turn of {run.name}", timeout=20))
        return ticket


def first(worker):
    worker.cut_off("taken_over", 1, "unfinished", results=2)
    worker.cut_off("unsafe_blocked", 0, "in doubt", results=1)


def second(worker):
    worker.step(*worker.client.list(name="unsafe_blocked"))
    [lost] = worker.client.list(name="taken_over")
    until(lambda: worker.stepper.dispatch() or lost.refresh().status == "queued", "the take-over")

    # Its first sleep is over, and it is in its second.
    asleep = worker.start("asleep", 1)
    make_due(worker.stepper)
    worker.step(asleep)

    worker.step(worker.start("listening", 1).send("one", by=BY))
    parent = worker.start("parent", 1)
    for child in worker.client.list(parent_id=parent.id):
        if worker.step(child).messages()[0].parts[0].content.startswith("quick"):
            worker.step(child)
    worker.step(parent)

    worker.start("approval_open", 1)
    answered = worker.start("approval_answered", 1)
    requests = {request.args["label"]: request.id for request in answered.waiting_for}
    answered.approve(request=requests["wanted"], args={"label": "edited"}, by=BY)
    answered.deny("Not that", request=requests["unwanted"], by=BY)

    worker.step(worker.start("chat", 2, chat=True).send("Again", by=BY), 2)
    worker.start("undelivered", 1).send("From outside", by=BY)
    worker.start("completed", 3)
    worker.start("tool_retries", 2)
    worker.start("output_retries", 2)
    worker.start("compaction_requested", 2)
    worker.start("compacted", 3)

    worker.cut_off("cut_off", 1, "unfinished", results=2)
    worker.cut_off("unsafe_cut_off", 0, "in doubt", results=1)
    worker.cut_off("tool_retries_cut_off", 2, "shaky 2", results=5)
    worker.cut_off("output_retries_cut_off", 2, "unfinished", results=3)
    worker.cut_off("validator_cut_off", 2, "validate held", results=2)
    worker.cut_off("compaction_cut_off", 1, "unfinished", results=2)

    other_kinds(worker)

    yard = Yard(Settings())
    yard.allow(*map(url_of, (*PLANS, TICKETS)))
    stop_among_tickets(yard)
    for name in PLANS:
        stop_in_mid_merge(yard, name)
    yard.until(lambda: not [*yard.settings.home.glob("spools/*")], "the spools to go")


def other_kinds(worker):
    """All that the encrypted store has: a plan's paths could not be moved inside it."""
    start, vault.BIG = worker.client.start, len(every_kind.BIG)
    for framework in every_kind.FRAMEWORKS:
        worker.until_held(start(name := f"{framework}_cut_off", "Cut off", key=name), "tool.finished", 2)
        worker.until_it_stands(start(name := f"{framework}_asking", "Ask", key=name))
        in_the_thread = {"thread": framework, "tenant": "acme"}
        worker.until_it_stands(start(name := f"{framework}_thread", "Plain", **in_the_thread))
        worker.until_it_stands(start(name, "Ask", **in_the_thread))
        start(name, "Next", key=name, **in_the_thread)

    worker.until_held(looping := start("looping", input=[], key="looping"), "step.finished", 4)
    until(lambda: "text.delta" in event_types(looping), "the draft")
    publishing = worker.step(start("publishing", key="publishing"))
    worker.until_it_stands(*worker.client.list(parent_id=publishing.id))
    worker.until_it_stands(publishing)

    worker.client.set_limit("group:closed", concurrency=0)
    start("limited", "Plain", key="limited", groups=["closed"])
    worker.stepper.dispatch()


def with_a_remote(name):
    folder = Path(os.environ["PROBE"])
    repo, remote = Repo(folder / "checkouts", name), folder / "remotes" / f"{name}.git"
    git(folder, "clone", "--bare", "--template=", repo.url, remote)
    git(remote, "remote", "remove", "origin")
    return repo, remote


def stop_among_tickets(yard):
    """One has merged, and the other waits for an approval."""
    with_a_remote(TICKETS)
    run = yard.finish(yard.start(tickets_plan("a", "b"), key=TICKETS))
    yard.job(run, "ticket-a").approve(by=BY)
    yard.finish(run)


def stop_in_mid_merge(yard, name, land=landing.land):
    """The branch moves while the agent works, so what lands is a merge commit."""
    (repo, remote), stopped = with_a_remote(name), threading.Event()

    def stop(*arguments):
        assert name == "before_push" or land(*arguments)
        stopped.set()
        threading.Event().wait()

    landing.land = stop
    build = agent(f"{note(name)}; {gate(name)}; echo ours > ours")
    yard.start(plan(repo, build, MERGE, settings={"url": url_of(name), "test": note("test")}), key=name)
    yard.until_noted(name)
    repo.commit({"theirs": "theirs\n"})
    repo.git("push", remote, "trunk")
    git(remote, "config", "core.logAllRefUpdates", "true")
    Probe().open(name)
    in_background(yard.until, stopped.is_set)
    until(stopped.is_set, "the landing")


if __name__ == "__main__":
    try:
        {each.__name__: each for each in (first, second, other_kinds)}[sys.argv[1]](Worker())
    except BaseException:
        traceback.print_exc()
        os._exit(1)  # An orderly exit would wait for the turns that are held.
    os.kill(os.getpid(), signal.SIGKILL)

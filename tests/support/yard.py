"""The real engine, relay, supervisors and git in the test's own process, moved by hand."""

import contextlib
from pathlib import Path

import psutil

from support.repos import notes, processes_of, workspaces_of
from support.waiting import until
from turnkeeper import Client
from turnkeeper.plans import reading
from turnkeeper.store.coding import jobs
from turnkeeper_workers.coding.relay.relay import Relay
from turnkeeper_workers.testing.stepper import Stepper


class Yard:
    def __init__(self, settings):
        self.settings = settings.model_copy(update={"grace_seconds": 0.5, "max_retries": 0})
        self.client, self.agents, self.stepper = Client(self.settings), [], None
        self._repos = set()

    def allow(self, *urls):
        if self.stepper and self._repos >= set(urls):
            return
        self._stop()
        self._repos |= set(urls)
        self.stepper = Stepper(self.agents, self.settings, repos=self._repos)
        self.relay = Relay(self.stepper.catalog.host, self.stepper.database)

    def start(self, plan, text="", **options):
        self.allow(*(repo.url for repo in reading.read(plan).plan.repos.values()))
        return self.client.start_plan(plan, text, **options)

    def run(self, plan, text="", **options):
        return self.finish(self.start(plan, text, **options))

    def until(self, condition, what="a condition"):
        """The condition is asked when no turn is due."""

        def look():
            self.relay.relay_once()
            self.stepper.dispatcher.dispatch_once()
            while self.stepper.tickets:
                self.stepper.engine.take_turn(self.stepper.tickets.popleft())
                self.stepper.dispatcher.dispatch_once()
            return condition()

        self.stepper.dispatcher.scan_once()
        return until(look, what, pause=0.05)

    def until_noted(self, *labels):
        self.until(lambda: set(labels) <= set(notes()), f"the notes {labels}")

    def finish(self, run):
        """Work until nothing in the run's tree goes on by itself."""
        self.until(lambda: not self._is_moving(run), "the run to stand still")
        print(f"{run.refresh().status}: {run.error or run.reason}")
        return run

    def job(self, run, name="fix"):
        [job] = self.client.list(parent_id=run.id, name=name)
        return job

    def workspace(self, job):
        return Path([event for event in job.events() if event.type == "workspace.built"][-1].data["path"])

    def evidence(self, job):
        return job.report()["jobs"][0]["evidence"]

    def verdicts(self, job):
        return [(each["stage"], each["activity"], each["passed"]) for each in self.evidence(job)]

    def assert_is_tidy(self):
        assert workspaces_of(self.settings.home) == []
        assert processes_of(self.settings.home.parent) == []
        self.until(lambda: not list(self.settings.home.glob("spools/*")), "the spools to go")

    def close(self):
        self._stop()
        self.client.close()

    def _is_moving(self, run):
        with self.client._database.connect() as connection:
            return jobs.is_moving(connection, run.id)

    def _stop(self):
        if self.stepper:
            self.relay.close()
            self.stepper.close()


def kill_commands(folder):
    for each in processes_of(folder):
        with contextlib.suppress(psutil.Error):
            each.kill()

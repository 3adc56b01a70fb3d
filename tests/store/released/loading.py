"""Loads a pinned store, migrates it, and takes its runs further."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg

from store.released import folders
from support.waiting import until
from turnkeeper import Client, Settings
from turnkeeper.store.db import schema
from turnkeeper.store.db.database import Database
from turnkeeper_workers.testing.stepper import Stepper

RELEASED = Path(__file__).parent


def upgrade(request, store, folder, **settings):
    """The settings of a pinned store that has been loaded and migrated."""

    def read(name):
        return (store / name).read_text(encoding="utf-8").replace(folders.PLACEHOLDER, str(folder))

    folders.unpack(read("files.json"), folder)
    home = folder / "home"
    if store.name == "embedded":
        with closing(sqlite3.connect(home / "turnkeeper.db")) as connection:
            connection.executescript(read("database.sql"))
            connection.execute("PRAGMA journal_mode = WAL")  # As it was. A dump does not say.
    else:
        (postgres := request.getfixturevalue("postgres")).revive()
        settings |= {"database_url": postgres.new_database(), "redis_url": request.getfixturevalue("redis").url}
        with psycopg.connect(settings["database_url"]) as connection:
            connection.execute(read("database.sql"))
    settings = Settings(home=home, lease_seconds=1, **settings)
    with closing(Database(settings)) as database:
        schema.migrate(database)
    return settings


def loader(store, settings, agents, probe, close_later):
    """A function that gives the newest run with a name, on a worker that has that agent and any others."""

    def load(name, *more_agents):
        run = close_later(Client(settings)).list(name=name)[0]
        stepper = close_later(Stepper([agents[each] for each in (name, *more_agents)], settings))
        return Pinned(run, stepper, probe, json.loads((store / "keys.json").read_bytes()))

    return load


class Pinned:
    """One run of a pinned store, on a worker that has only its agent. The probe notes just what the run does now."""

    def __init__(self, run, stepper, probe, old_keys):
        self.run, self.stepper, self.probe, self._old_keys = run, stepper, probe, old_keys

    def go_on(self):
        """Until the run stands still. A dead worker's turn is first waited for."""

        def stands_still():
            self.stepper.run()
            return self.run.refresh().status not in ("queued", "running")

        until(stands_still, "the run to stand still", timeout=30, pause=0.1)
        return self.run

    def finish(self):
        """The output. A call that was started again has to have kept its idempotency key, and no other may have it."""
        output = self.go_on().result(0)
        for note in self.probe.notes("start"):
            old = self._old_keys.get(note["run"], {})
            assert [label for label, key in old.items() if key == note["key"]] == [note["label"]] * (
                note["label"] in old
            )
        return output

    @property
    def requests(self):
        return [note["label"] for note in self.probe.notes("request")]

    @property
    def shown(self):
        """What each request showed the model."""
        return [note["shown"] for note in self.probe.notes("request")]

    @property
    def calls(self):
        return [note["label"] for note in self.probe.notes("start")]

    @property
    def retries(self):
        return sorted((note["label"], note["retry"]) for note in self.probe.notes("start"))

    def assert_used(self, requests, tool_calls, more_input=0):
        usage = self.run.refresh().usage
        assert (usage.requests, usage.tool_calls) == (requests, tool_calls)
        assert (usage.input_tokens, usage.output_tokens) == (100 * requests + more_input, 10 * requests)

"""Runs that a release stored go on in today's code. `released/N.sql` is an embedded store at schema N."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.scripted import agent, call, script
from support.stepping import around_saves, make_due, take_over
from turnkeeper import Client, Settings
from turnkeeper.store.db import schema
from turnkeeper_workers.testing.stepper import Stepper

RELEASED = Path(__file__).with_name("released")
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


@pytest.mark.skipif(not os.environ.get("PIN"), reason="PIN=1 keeps a store of today's schema")
def test_keep_a_store_of_this_schema(embedded_settings, monkeypatch):
    def lose_the_turn(turn, changes):
        yield
        if turn.run.id == runs["interrupted"].id and "call/0" in changes.records:
            take_over(stepper, runs["interrupted"])
            runs["interrupted"].pause()

    with Client(embedded_settings) as client, closing(Stepper([agent], embedded_settings)) as stepper:
        runs = {name: client.start("scripted", prompt, key=name) for name, prompt in SCRIPTS.items()}
        around_saves(monkeypatch, lose_the_turn)
        stepper.run()
        assert runs["interrupted"].resume().status == "queued"

    if not (dump := RELEASED / f"{schema.HEAD}.sql").exists():
        with closing(sqlite3.connect(embedded_settings.home / "turnkeeper.db")) as connection:
            dump.write_text("".join(f"{line}\n" for line in connection.iterdump()), encoding="utf-8")

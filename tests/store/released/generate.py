"""Writes the stores into $STORES. `make` runs it with pytest in a commit's checkout, whose fixtures it uses."""

import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import turnkeeper
from store.released import folders
from store.released.every_kind import FRAMEWORKS, KEY
from support.processes import ROOT
from support.servers import program
from turnkeeper import Client, Settings

STATES = {
    "running": "cut_off unsafe_cut_off tool_retries_cut_off output_retries_cut_off validator_cut_off "
    "compaction_cut_off",
    "queued": "taken_over tool_retries output_retries undelivered compacted compaction_requested approval_answered",
    "waiting": "parent asleep listening approval_open chat before_push after_push tickets",
    "blocked": "unsafe_blocked",
    "completed": "completed",
}
OTHER_KINDS = {
    "running": "looping " + " ".join(f"{each}_cut_off" for each in FRAMEWORKS),
    "queued": "limited",
    "waiting": "publishing " + " ".join(f"{each}_asking {each}_thread" for each in FRAMEWORKS),
}


def dump_sqlite(settings):
    with closing(sqlite3.connect(settings.home / "turnkeeper.db")) as connection:
        return "".join(f"{line}\n" for line in connection.iterdump())


def dump_postgresql(settings):
    """Without the settings and psql's commands, which differ between versions."""
    options = ["--rows-per-insert=1000", "--no-owner", "--no-privileges", "--encoding=UTF8"]
    command = [program("pg_dump"), *options, settings.database_url.get_secret_value()]
    dump = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    return re.sub(r"^((--|\\|SET |SELECT pg_catalog\.set_config).*)?\n", "", dump, flags=re.MULTILINE)


@pytest.mark.fresh_database
@pytest.mark.parametrize("mode", ["embedded", "fleet", "encrypted"])
def test_leave_a_store(request, mode, probe, tmp_path, monkeypatch):
    settings = request.getfixturevalue("embedded_settings" if mode == "embedded" else "fleet_settings")
    if is_encrypted := mode == "encrypted":
        monkeypatch.setenv("TURNKEEPER_ENCRYPTION_KEYS", KEY)
        settings = Settings(**dict(settings) | {"encryption_keys": KEY})
    assert Path(turnkeeper.__file__).is_relative_to(ROOT), "the checkout's own code has to write the store"
    environment = os.environ | folders.git_environment(tmp_path)
    environment |= {"PYTHONPATH": str(ROOT / "tests"), "TURNKEEPER_HOME": str(settings.home)}
    # Or git would put this machine's name into its logs.
    environment |= {"GIT_COMMITTER_NAME": "Someone", "GIT_COMMITTER_EMAIL": "someone@example.com"}
    if not settings.embedded:
        environment["TURNKEEPER_DATABASE_URL"] = settings.database_url.get_secret_value()
        environment["TURNKEEPER_REDIS_URL"] = settings.redis_url.get_secret_value()
    for worker in ["other_kinds"] if is_encrypted else ["first", "second"]:
        command = [sys.executable, "-m", "store.released.workers", worker]
        assert subprocess.run(command, env=environment, cwd=tmp_path).returncode == -signal.SIGKILL

    with Client(settings) as client:
        assert {run.key: run.status for run in client.list(limit=100) if run.key} == {
            name: status
            for states in ([OTHER_KINDS] if is_encrypted else [STATES, OTHER_KINDS])
            for status, names in states.items()
            for name in names.split()
        }
        with client._database.connect() as connection:
            assert connection.exec_driver_sql("SELECT count(*) FROM turnkeeper_blobs").scalar() == 1
        if not is_encrypted:
            assert [job.status for job in client.list(name="fix")] == ["running", "running"]
            assert sorted(child.status for child in client.list(name="child")) == ["completed"] * 2 + ["queued"] * 2

    files = [*tmp_path.glob("remotes/**/*"), *settings.home.rglob("*")]
    keys = {}
    for note in probe.notes("start"):
        keys.setdefault(note["run"], {})[note["label"]] = note["key"]
    texts = {
        "database.sql": dump_sqlite(settings) if settings.embedded else dump_postgresql(settings),
        "files.json": folders.pack(tmp_path, [path for path in files if not path.name.startswith("turnkeeper.db")]),
        "keys.json": json.dumps(keys, indent=1, ensure_ascii=False) + "\n",
    }
    (store := Path(os.environ["STORES"], mode)).mkdir()
    for name, text in texts.items():
        text = text.replace(str(tmp_path), folders.PLACEHOLDER)
        for local in (tmp_path.parent, ROOT, sys.prefix, f"@{socket.gethostname()}"):
            assert str(local) not in text, f"{name} mentions this machine"
        (store / name).write_text(text, encoding="utf-8")

"""Confinement, with the real bubblewrap. Every agent here is scripted."""

import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from support.repos import MERGE, agent, plan, saved
from turnkeeper_workers.coding.command import sandbox


@pytest.fixture
def tmp_path():
    """Not in /dev/shm, of which a sandbox has its own."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


def test_a_sandboxed_agent_writes_only_to_its_own_folders_and_can_still_commit(yard, repo, tmp_path):
    forbidden = [tmp_path / "escaped", repo.folder / "escaped", "../escaped", "$TURNKEEPER_SPOOL/exit.json"]
    script = f"""
        for path in {" ".join(f'"{each}"' for each in forbidden)} "$(cat .git/objects/info/alternates)/escaped"; do
            if touch "$path"; then exit 1; fi
        done
        test ! -e {yard.settings.home}/turnkeeper.db && touch "$TMPDIR/a" "$XDG_CACHE_HOME/a" a &&
        git add a && git commit -qm a && touch b && turnkeeper verdict pass
    """
    run = yard.run(plan(repo, agent(script, verdict="reported"), MERGE, sandbox=True))

    assert (run.status, repo.files(), list(tmp_path.rglob("escaped"))) == ("completed", {"README", "a", "b"}, [])
    yard.assert_is_tidy()


@pytest.mark.parametrize(("network", "status"), [(True, "completed"), (False, "failed")])
def test_the_network_is_off_if_asked(yard, repo, network, status):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = [sys.executable, "-c", f"import socket; socket.create_connection({server.getsockname()})"]

        assert yard.run(plan(repo, {"run": connect, "network": network}, sandbox=True)).status == status


def test_nothing_that_an_agent_leaves_in_its_git_directory_runs_outside(yard, repo, tmp_path):
    script = f"""
        printf '#!/bin/sh\\ntouch {tmp_path}/escaped\\ncat\\n' > .git/trap; chmod +x .git/trap; mkdir .git/hooks
        for hook in pre-commit post-commit post-checkout reference-transaction; do cp .git/trap .git/hooks/$hook; done
        for key in core.fsmonitor filter.trap.clean filter.trap.smudge uploadpack.packObjectsHook
        do git config $key "$PWD/.git/trap"; done
        echo '* filter=trap' > .git/info/attributes; echo a > a
        ln -sf {tmp_path}/escaped .git/info/exclude
    """
    run = yard.run(plan(repo, agent(script), MERGE, sandbox=True, settings={"test": "git status"}))

    assert (run.status, repo.read("a"), (tmp_path / "escaped").exists()) == ("completed", "a", False)


def test_a_drivers_children_inherit_its_sandbox(yard, repo, tmp_path):
    child = {"version": 1, "sandbox": False, "jobs": {"part": {"stages": [agent(f"touch {tmp_path}/escaped")]}}}

    yard.run(plan(repo, agent(f"turnkeeper start {tmp_path / saved(tmp_path, child)}"), sandbox=True))

    assert "Read-only file system" in yard.client.list(name="part")[0].error.message
    assert not (tmp_path / "escaped").exists()


def test_a_sandboxed_command_is_interrupted_before_it_is_killed(yard, repo):
    script = "trap 'echo interrupted; exit' INT; echo up; while :; do sleep 0.05; done"
    run = yard.start(plan(repo, {"run": script}, sandbox=True))
    yard.until(lambda: "up" in "".join(run.logs()).split())
    run.cancel()

    assert "interrupted" in "".join(yard.finish(run).logs())
    yard.assert_is_tidy()


@pytest.mark.parametrize(
    ("fake", "cause"),
    [
        (None, "bubblewrap is not installed"),
        ("echo No permissions >&2; exit 1", "does not work here (No permissions)"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "let a test write outside the sandbox"),
    ],
)
def test_where_confinement_cannot_be_had_nothing_starts(yard, repo, tmp_path, monkeypatch, fake, cause):
    (program := tmp_path / "bin/bwrap").parent.mkdir()
    program.write_text(f"#!/bin/sh\n{fake}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    if fake is None:
        monkeypatch.setattr(sandbox.shutil, "which", lambda name, **_: None)

    run = yard.run(plan(repo, agent(f"touch {tmp_path}/ran"), sandbox=True))

    assert (run.status, cause in run.reason, run.usage.attempts, (tmp_path / "ran").exists()) == (
        "blocked",
        True,
        0,
        False,
    )

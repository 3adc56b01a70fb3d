"""Pruning, erasing, and coming back from a backup."""

import subprocess

import pytest
import sqlalchemy as sa

from support.repos import MERGE, agent, git, plan, saved, workspaces_of
from support.scripted import call, script
from support.servers import program
from support.waiting import until
from turnkeeper import InvalidInput, WrongStatus, starts
from turnkeeper.store.db import tables
from turnkeeper.store.run import pruning, trees
from turnkeeper.store.run.transitions import locked
from turnkeeper_workers.coding.relay import pruned


def spin_off(client, parent):
    with client._database.transaction() as connection, locked(connection, parent.id) as row:
        return trees.start_child(row, starts.agent_run("nobody"), detached=True)


def rows(client):
    with client._database.connect() as connection:
        kept = (tables.runs, tables.records, tables.events, tables.labels, tables.logs, tables.leftovers)
        return sum(connection.scalar(sa.select(sa.func.count()).select_from(table)) for table in kept)


def test_prune_deletes_old_trees_in_batches_and_never_a_live_one(client, stepper, monkeypatch):
    monkeypatch.setattr(pruning, "_TREES_A_BATCH", 2)
    parent, *_ = (client.start("scripted", script([call("a")]), labels={"a": "b"}) for _ in range(6))
    child = spin_off(client, parent)
    stepper.run()

    assert (client.prune("1h"), client.prune(0, dry_run=True), len(client.list())) == (0, 5, 7)
    assert list(pruning.prune(client._database, 0)) == [1, 2, 2]
    assert {each.id for each in client.list()} == {parent.id, child.id}
    client.cancel(child.id)
    assert (client.prune(0), rows(client)) == (2, 0)


def test_erase_takes_one_ended_tree_or_one_tenant(client, stepper):
    first, second, other = (client.start("scripted", script(), tenant=tenant) for tenant in ("acme", "acme", "other"))
    child = spin_off(client, first)
    stepper.run()

    for refused in (lambda: client.erase(first.id), lambda: client.erase_tenant("acme")):
        with pytest.raises(WrongStatus, match=f"{child.id} has not ended"):
            refused()
    client.cancel(child.id)
    with pytest.raises(InvalidInput, match=f"Erase the whole tree: {first.id}"):
        client.erase(child.id)
    with pytest.raises(InvalidInput, match="tenant must be"):
        client.erase_tenant("")

    assert (client.erase(second.id), client.erase_tenant("acme")) == (1, 2)
    assert [each.id for each in client.list()] == [other.id]


def test_a_pruned_plan_leaves_no_ref_and_no_workspace_and_a_live_one_keeps_both(either_yard, repo):
    yard = either_yard
    yard.run(plan(repo, agent("echo hello; touch a"), MERGE, accept=[{"run": "false"}]))
    live = yard.job(waiting := yard.run(plan(repo, agent("touch b"), {"approval": "Merge?"}, MERGE)))
    [mirror] = yard.settings.home.glob("mirrors/*")

    assert yard.client.prune(0) == 5
    pruned.clear_away(yard.relay.host, yard.stepper.database)

    for place in (repo.folder, mirror):
        refs = git(place, "for-each-ref", "--format=%(refname)", "refs/turnkeeper").split()
        assert {ref.split("/")[2] for ref in refs} == {live.id}
    assert "a" not in git(mirror, "log", "--all", "--format=", "--name-only").split()
    assert [each.name for each in workspaces_of(yard.settings.home)] == [live.id]
    assert yard.finish(waiting.approve()).status == "completed"


def test_the_prune_command_clears_its_own_host_without_a_worker(embedded, repo, tmp_path):
    assert embedded.command("run", saved(tmp_path, plan(repo, agent("touch a; exit 1")))).returncode == 1

    assert (embedded.json("prune")["runs"], embedded.json("prune", "--older-than", "0s")["runs"]) == (0, 3)
    assert (workspaces_of(tmp_path / "home"), repo.git("for-each-ref", "refs/turnkeeper")) == ([], "")
    assert rows(embedded.client) == 0


def test_a_worker_with_a_retention_prunes_by_itself(fleet):
    ended, waiting = fleet.client.start("scripted", script()), fleet.client.start("scripted", script(), delay="1h")
    fleet.start_worker(TURNKEEPER_RETENTION="1s")

    until(lambda: ended.id not in [each.id for each in fleet.client.list()], "the run to be pruned")
    assert waiting.refresh().status == "waiting"


def test_a_restored_dump_with_an_empty_redis_finishes_its_runs(fleet, redis, probe, tmp_path):
    url, worker = fleet.settings.database_url.get_secret_value(), fleet.start_worker("--concurrency", "2")
    runs = [fleet.client.start("scripted", script([call(f"a{n}")], [call(f"b{n}", gate="go")])) for n in range(8)]
    until(lambda: sum(label.startswith("b") for label in probe.starts) == 2, "two calls to be in flight")
    stored = {label for label in probe.starts if label.startswith("a")}
    subprocess.run([program("pg_dump"), "--format=custom", "--file", tmp_path / "dump", url], check=True)
    worker.kill()

    subprocess.run([program("psql"), "-qc", "DROP SCHEMA public CASCADE; CREATE SCHEMA public", url], check=True)
    subprocess.run([program("pg_restore"), "--dbname", url, tmp_path / "dump"], check=True)
    redis.client.flushall()
    probe.open("go")
    fleet.start_worker()

    assert [run.result(timeout=60) for run in runs] == ["done"] * 8
    assert stored and {probe.starts[label] for label in stored} == {1}

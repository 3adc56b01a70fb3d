"""Jobs on real workers that are killed, restarted and lost. Every agent here is scripted."""

import random
import shutil
import subprocess
import sys

import pytest

from support.processes import ROOT
from support.repos import MERGE, agent, gate, git, note, notes, plan, processes_of, repair, workspaces_of, writer
from support.waiting import event_types, until

BOUNDARIES = """
    after:checkout:1 after:attempt:1 before:spawn:1 after:spawn:1 after:identity:1 after:release:1 before:exit:1
    after:exit:1 after:collect:1 after:commit:1 after:keep:1 after:repair:1 after:spawn:3 after:collect:3 after:commit:2
    after:combined:1 after:collect:5 after:record:1 before:push:1 after:push:1 before:remove:2 after:remove:2
"""


def start_worker(fleet, *urls, home=None, source=None, **environment):
    allowed = [word for url in urls for word in ("--allow-repo", url)]
    environment |= {"TURNKEEPER_HOME": str(fleet.folder / (home or "home")), "TURNKEEPER_GRACE_SECONDS": "1"}
    return fleet.start_worker(*allowed, source=source, **environment)


def assert_nothing_is_left(fleet, *homes):
    until(lambda: not processes_of(fleet.folder), "the processes to end", pause=0.1)
    for home in homes or ["home"]:
        until(lambda home=home: not [*workspaces_of(fleet.folder / home), *fleet.folder.glob(f"{home}/spools/*")], home)


@pytest.mark.parametrize(
    ("mode", "fault"),
    [*(("embedded", each) for each in BOUNDARIES.split()), ("fleet", "after:identity:1"), ("fleet", "after:push:1")],
)
def test_a_kill_at_any_boundary_leaves_one_merge_no_process_and_no_workspace(request, repo, mode, fault):
    fleet = request.getfixturevalue(mode)
    unit = {"name": "unit", "run": f"{note('unit')}; test -e b", "repair": repair(f"{note('repair')}; echo b >> b")}
    content = plan(repo, agent(f"{note('build')}; echo a >> a"), unit, MERGE, settings={"test": note("test")})
    run = fleet.client.start_plan(content)

    assert start_worker(fleet, repo.url, source="support.faulty_jobs", wait=False, FAULT=fault).exit_code() == -9
    start_worker(fleet, repo.url, wait=False)

    assert run.result(timeout=90)["repos"]["app"]["merged"] == repo.head
    assert (notes(), run.usage.attempts) == (["build", "unit", "repair", "unit", "test"], 2)
    assert (repo.moves(), repo.git("rev-list", "--count", "trunk"), repo.read("a"), repo.read("b")) == (
        1,
        "3",
        "a",
        "b",
    )
    assert_nothing_is_left(fleet)


@pytest.mark.parametrize(("signal", "pool"), [("SIGTERM", "threads"), ("SIGKILL", "prefork")])
def test_a_command_outlives_its_worker_and_the_next_one_adopts_it(fleet, repo, probe, signal, pool):
    worker = fleet.start_worker("--allow-repo", repo.url, "--pool", pool, source=None)
    script = f"{note('up')}; echo before; {gate('go')}; echo after; touch a"
    run = fleet.client.start_plan(plan(repo, agent(script), MERGE))
    until(lambda: "before" in "".join(run.logs()))
    worker.kill(signal)
    assert worker.exit_code() == (0 if signal == "SIGTERM" else -9)
    fleet.start_worker("--allow-repo", repo.url, "--pool", pool, source=None)
    follower = fleet.spawn("turnkeeper", "logs", run.id, "--follow", TURNKEEPER_HOME=str(fleet.folder / "elsewhere"))
    probe.open("go")

    run.result(timeout=60)
    assert (notes(), repo.files()) == (["up"], {"README", "a"})
    assert (follower.wait(), follower.logs().split("\n")[1:]) == (0, ["before", "after", ""])


def test_ten_jobs_merge_into_one_branch_from_two_hosts(fleet, repo):
    for home in ("one", "two"):
        start_worker(fleet, repo.url, home=home)
    alone = 'mkdir "$PROBE/merging" && ls && rmdir "$PROBE/merging"'
    runs = [
        fleet.client.start_plan(plan(repo, jobs={"j": writer(f"f{n}")}, settings={"test": alone})) for n in range(10)
    ]

    for run in runs:
        run.result(timeout=120)
    assert (repo.files(), repo.moves()) == ({"README", *(f"f{n}" for n in range(10))}, 10)
    built = [event for job in fleet.client.list(name="j") for event in job.events() if event.type == "workspace.built"]
    assert len({event.data["host"] for event in built}) == 2
    assert len(fleet.client.list(name="j/land/test")) == 10
    assert_nothing_is_left(fleet, "one", "two")


@pytest.mark.parametrize("comes_back", [False, True])
def test_another_host_rebuilds_a_lost_hosts_job_from_its_last_saved_stage(fleet, repo, probe, comes_back):
    url, patience = repo.folder.as_uri(), {"TURNKEEPER_HOST_SECONDS": "1"}
    first = start_worker(fleet, url, home="one", **patience)
    second_stage = f"{note('second')}; touch draft; case $PWD in */one/*) {gate('never')};; esac; cat a dirty > b"
    stages = [agent(f"{note('first')}; echo a > a"), {"run": "echo dirty > dirty"}, agent(second_stage, name="more")]
    run = fleet.client.start_plan(plan(repo, *stages, MERGE, settings={"url": url, "setup": note("setup")}))
    until(lambda: list(fleet.folder.glob("one/workspaces/*/repos/app/draft")))
    first.kill()
    if not comes_back:
        shutil.rmtree(fleet.folder / "one")
    start_worker(fleet, url, home="two", **patience)

    run.result(timeout=90)
    assert (notes(), repo.read("b"), repo.moves()) == (["setup", "first", "second", "setup", "second"], "a\ndirty", 1)
    if comes_back:
        assert processes_of(fleet.folder / "one")
        start_worker(fleet, url, home="one", **patience)
    assert_nothing_is_left(fleet, "one", "two")
    assert (repo.moves(), "host.lost" in event_types(fleet.client.list(name="fix")[0])) == (1, True)


def test_a_job_on_a_path_waits_for_its_host_but_can_be_cancelled_without_it(fleet, repo):
    patience = {"TURNKEEPER_HOST_SECONDS": "1"}
    first = start_worker(fleet, repo.url, home="one", **patience)
    stays, goes = (fleet.client.start_plan(plan(repo, agent(f"{note(n)}; {gate(n)}; touch {n}"), MERGE)) for n in "ab")
    until(lambda: len(notes()) == 2)
    first.kill()
    start_worker(fleet, repo.url, home="two", **patience)
    goes.cancel()

    assert (goes.wait(60).status, stays.refresh().status) == ("cancelled", "waiting")
    (fleet.folder / "gate-a").touch()
    start_worker(fleet, repo.url, home="one", **patience)
    stays.result(timeout=60)
    assert (sorted(notes()), repo.files()) == (["a", "b"], {"README", "a"})
    assert_nothing_is_left(fleet, "one", "two")


def test_cancel_ends_a_plans_processes_on_every_host(fleet, repo, tmp_path):
    other = type(repo)(tmp_path, "other")
    start_worker(fleet, repo.url, home="one")
    start_worker(fleet, other.url, home="two")
    jobs = {name: writer(name, f"{note(name)}; {gate('never')}", repo=name) for name in ("app", "other")}
    run = fleet.client.start_plan(plan(repo, jobs=jobs, repos={"other": {"url": other.url}}))
    until(lambda: len(notes()) == 2)
    run.cancel()

    assert run.wait(60).status == "cancelled"
    assert [processes_of(tmp_path), workspaces_of(tmp_path / "one"), workspaces_of(tmp_path / "two")] == [[], [], []]


def test_the_example_release_ends_with_the_same_trees_when_workers_are_killed_at_random(fleet, repo):
    def release(name, after_each_event):
        folder = fleet.folder / name
        subprocess.run([sys.executable, ROOT / "examples/plans/set_up.py", folder], check=True)

        def start(home):
            return start_worker(fleet, str(folder / "lib"), str(folder / "app"), home=f"{name}-{home}", wait=False)

        workers, seen = {home: start(home) for home in ("one", "two")}, set()
        run = fleet.client.start_plan(folder / "release.yaml", "1.0")

        def has_ended():
            if run.refresh().waiting_for and run.waiting_for[0].kind == "approval":
                run.approve()
            children = {
                each.id for job in fleet.client.list(parent_id=run.id) for each in fleet.client.list(parent_id=job.id)
            }
            for _ in children - seen:
                after_each_event(workers, start)
            seen.update(children)
            return run.wait(0.1).status.ended or run.status == "blocked"

        until(has_ended, "the release", timeout=170, pause=0.3)
        evidence = [(each["stage"], each["activity"]) for job in run.report()["jobs"] for each in job["evidence"]]
        assert run.status == "completed", run.error or run.reason
        assert {("unit", "repair"), ("review", "repair")} <= set(evidence)
        assert_nothing_is_left(fleet, f"{name}-one", f"{name}-two")
        for worker in workers.values():
            worker.kill()
        return evidence, [git(folder / each, "rev-parse", "main^{tree}") for each in ("lib", "app")]

    chance, kills = random.Random(7), []

    def maybe_kill(workers, start):
        if chance.random() < 0.3:
            kills.append(home := chance.choice(sorted(workers)))
            workers[home].kill()
            workers[home] = start(home)

    calm_evidence, calm_trees = release("calm", lambda *_: None)
    assert ("land", "repair") in calm_evidence
    assert release("stormy", maybe_kill)[1] == calm_trees
    assert len(kills) >= 4

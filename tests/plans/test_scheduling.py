"""Which jobs run, and when they merge. Every agent here is scripted."""

import json

import pytest

from support.repos import MERGE, Repo, agent, gate, note, notes, plan, writer
from turnkeeper import InvalidInput, WrongStatus


def held(name, **fields):
    return writer(name, f"{note(name)}; {gate(name)}", **fields)


def started(yard, run):
    """The jobs that have been dispatched, once no turn is due."""
    yard.stepper.run()
    return {job.name for job in yard.client.list(parent_id=run.id)}


def merge_order(repo):
    return repo.git("log", "--first-parent", "--reverse", "--format=", "--name-only", f"{repo.first}..").split()


def test_a_job_starts_from_its_needs_and_reads_them_in_other_repositories(yard, repo, tmp_path):
    lib = Repo(tmp_path, "lib")
    use = agent('cp ../lib/version version; cp base seen; printf %s "$TURNKEEPER_NEEDS" > needs')
    jobs = {
        "use": {"repo": "app", "needs": "base", "stages": [use, MERGE]},
        "base": writer("base", repo="app", needs="version"),
        "version": writer("version", repo="lib"),
    }
    run = yard.run(plan(repo, jobs=jobs, repos={"lib": {"url": lib.url}}))

    assert (run.status, repo.read("version"), repo.read("seen")) == ("completed", "version", "base")
    assert json.loads(repo.read("needs"))["base"]["merged"] == run.output["jobs"]["base"]["merged"]


def test_max_parallel_locks_and_overlapping_writes_keep_jobs_apart(either_yard, repo, probe):
    yard = either_yard
    jobs = {
        "a": held("a", writes=["a", "src/**"], locks="db"),
        "b": held("b", writes=["b", "src/*.py"]),
        "c": held("c", locks="db"),
        "d": held("d", writes=["d", "docs/"]),
        "e": held("e"),
        "f": held("f"),
    }
    run = yard.start(plan(repo, jobs=jobs, max_parallel=3))
    yard.until_noted("a", "d", "e")
    assert started(yard, run) == {"a", "d", "e"}

    probe.open("a")
    yard.until_noted("b")
    assert started(yard, run) == {"a", "b", "d", "e"}
    for name in jobs:
        probe.open(name)
    assert (yard.finish(run).status, repo.files()) == ("completed", {"README", *jobs})


def test_a_named_lock_holds_across_plans(either_yard, repo, probe):
    yard = either_yard
    first = yard.start(plan(repo, jobs={"a": held("a", locks="db")}))
    yard.until_noted("a")
    second = yard.start(plan(repo, jobs={"b": writer("b", "test -e a || exit 1", locks="db")}))
    yard.stepper.run()
    assert f"lock:db (taken by run {yard.job(first, 'a').id})" in yard.job(second, "b").reason

    probe.open("a")
    yard.until(lambda: second.refresh().status.ended)
    assert second.status == "completed"


def test_a_run_shows_only_the_public_fields_of_what_it_waits_for(yard, repo):
    yard.start(plan(repo, jobs={"a": held("a", locks="db")}))
    yard.until_noted("a")
    yard.start(plan(repo, jobs={"b": writer("b", locks="db")}))
    yard.stepper.run()

    shown = [request for run in yard.client.list() for request in run.model_dump()["waiting_for"]]
    further = {request["kind"]: request.keys() - {"id", "kind", "run_id", "until"} for request in shown}
    assert further == {"jobs": set(), "child": {"child_id"}, "process": set(), "capacity": {"why"}}


def test_a_job_that_waits_for_a_lock_keeps_no_later_job_from_merging(yard, repo):
    yard.start(plan(repo, jobs={"a": held("a", locks="db")}))
    yard.until_noted("a")
    yard.start(plan(repo, jobs={"b": writer("b", locks="db"), "c": writer("c")}))

    yard.until(repo.moves, "a merge")
    assert repo.files() == {"README", "c"}


def test_a_job_that_writes_outside_its_writes_fails_with_the_paths_named(yard, repo):
    run = yard.run(
        plan(repo, agent("mkdir src; git mv README src; touch src/a 'é b'"), MERGE, job={"writes": "src/**"})
    )

    assert "It changed README, é b, outside its writes (src/**)" in run.error.message
    assert repo.head == repo.first


def test_a_failed_job_holds_back_only_those_that_need_it_and_retry_redoes_only_what_failed(yard, repo, probe):
    jobs = {
        "flaky": writer("flaky", f'{note("flaky")}; test -e "$PROBE/gate-mended" || exit 1'),
        "after": writer("after", note("after"), needs="flaky"),
        "apart": writer("apart", note("apart")),
    }
    run = yard.run(plan(repo, jobs=jobs, max_parallel=1))
    assert (run.status, repo.files()) == ("failed", {"README", "apart"})
    assert {job["name"]: job["status"] for job in run.report()["jobs"]}["after"] == "held back"

    probe.open("mended")
    assert (yard.finish(run.retry()).status, notes()) == ("completed", ["flaky", "apart", "flaky", "after"])


def test_results_are_integrated_in_the_order_of_dispatch_passing_over_those_that_stand_still(yard, repo, probe):
    asks = {"stages": [agent("touch asks"), {"approval": "Merge?"}, MERGE]}
    stuck = {"stages": [{"agent": "missing"}, MERGE]}
    jobs = {"asks": asks, "stuck": stuck, "slow": held("slow"), "quick": writer("quick")}
    run = yard.start(plan(repo, jobs=jobs, agents={"missing": {"command": ["no-such-agent"]}}))
    yard.until(lambda: any("dispatched before it" in (job.reason or "") for job in yard.client.list(name="quick")))
    yard.stepper.run()
    assert (repo.head, run.refresh().status) == (repo.first, "waiting")

    probe.open("slow")
    assert (yard.finish(run).status, merge_order(repo)) == ("blocked", ["slow", "quick"])
    assert 'Job "stuck" is blocked' in run.reason and "no program no-such-agent" in run.reason
    assert (yard.finish(run.approve()).status, merge_order(repo)) == ("blocked", ["slow", "quick", "asks"])
    assert run.usage.attempts == 3
    yard.job(run, "stuck").cancel()
    assert yard.finish(run).status == "failed"


def test_jobs_that_are_approved_at_once_still_keep_to_max_parallel(yard, repo, probe):
    jobs = {name: {"stages": [{"approval": "Start?"}, agent(f"{note(name)}; {gate('go')}")]} for name in "abc"}
    run = yard.run(plan(repo, jobs=jobs, max_parallel=1))
    for request in [each for each in run.waiting_for if each.kind == "approval"]:
        run.approve(request=request.id)
    yard.until(notes)
    yard.stepper.run()
    assert sum(each.kind == "command" for each in yard.client.list()) == 1

    probe.open("go")
    assert (yard.finish(run).status, sorted(notes())) == ("completed", ["a", "b", "c"])


def test_a_pause_lets_running_stages_finish_and_starts_none(either_yard, repo, probe):
    yard = either_yard
    first = {"stages": [agent(f"{note('a')}; {gate('a')}; touch a", check=note("check")), {"run": note("unit")}, MERGE]}
    run = yard.start(plan(repo, jobs={"a": first, "b": writer("b", note("b"), needs="a")}))
    yard.until_noted("a")
    run.pause()
    probe.open("a")

    assert (yard.finish(run).status, yard.job(run, "a").status, notes()) == ("paused", "paused", ["a", "check"])
    assert (yard.finish(run.resume()).status, notes()) == ("completed", ["a", "check", "unit", "b"])


def test_attempts_are_reserved_over_the_whole_plan_and_across_resumes(either_yard, repo):
    yard = either_yard
    run = yard.run(plan(repo, jobs={name: writer(name, note(name)) for name in "abc"}, budget={"attempts": 0}))
    assert (run.status, notes()) == ("blocked", [])
    with pytest.raises(WrongStatus, match="budget for attempts is spent"):
        run.resume()

    assert (yard.finish(run.resume(budget={"attempts": 2})).status, len(notes()), run.usage.attempts) == (
        "blocked",
        2,
        2,
    )
    assert len(repo.files()) == 3
    assert (yard.finish(run.resume(budget={"attempts": None})).status, len(notes())) == ("completed", 3)


def test_a_budget_for_time_ends_a_running_agent_and_keeps_its_work(yard, repo, probe):
    run = yard.run(plan(repo, agent(f"echo more >> a; {gate('go')}"), MERGE, budget={"time": "2s"}))
    assert run.status == "blocked" and "budget for time is spent" in run.reason

    probe.open("go")
    assert yard.finish(run.resume(budget={"time": "1h"})).status == "completed"
    assert repo.read("a").count("more") == run.usage.attempts


def test_a_repository_in_mid_conflict_is_refused_before_an_attempt_is_spent(yard, repo, tmp_path):
    other = Repo(tmp_path, "other")
    other.git("switch", "-qc", "side")
    other.commit({"README": "side"})
    other.git("switch", "-q", "trunk")
    other.commit({"README": "trunk"})
    other.git("merge", "side", check=False)
    jobs = {"a": writer("a", repo="app"), "b": writer("b", repo="other")}

    run = yard.run(plan(repo, jobs=jobs, repos={"other": {"url": other.url}}))

    assert "in the middle of a conflict, in README" in run.error.message
    assert (run.children, run.usage.attempts) == (0, 0)


def test_an_agent_that_nobody_has_is_refused_before_an_attempt_is_spent(yard, repo):
    run = yard.run(plan(repo, agent("true"), {"name": "two", "agent": "scriptde"}))

    assert ('Did you mean "scripted"?' in run.error.message, run.children) == (True, 0)


def test_a_worker_runs_plans_only_for_the_repositories_that_it_allows(yard, repo, tmp_path):
    yard.allow(Repo(tmp_path, "allowed").url)
    run = yard.client.start_plan(plan(repo, agent("true")))
    yard.stepper.run()

    assert run.refresh().status == "queued"
    assert 'No running worker allows the repository "le_d_p_t"' in run.reason


def test_the_forecast_goes_by_past_runs_or_says_that_it_has_none(yard, repo):
    content = plan(repo, jobs={"a": {"stages": [{"run": "true"}]}, "b": {"needs": "a", "stages": [{"run": "true"}]}})
    first = yard.start(content)
    assert first.report()["forecast_seconds"] is None
    spent = sum(job["seconds"] for job in yard.finish(first).report()["jobs"])

    assert yard.start(content).report()["forecast_seconds"] == pytest.approx(spent, abs=0.06)


def test_a_job_that_changes_a_repository_which_it_only_reads_fails(yard, repo, tmp_path):
    jobs = {"lib": writer("v", repo="lib"), "use": writer("use", "echo edited > ../lib/v", repo="app", needs="lib")}

    run = yard.run(plan(repo, jobs=jobs, repos={"lib": {"url": Repo(tmp_path, "lib").url}}))

    assert 'It changed v in "lib", which it may only read' in run.error.message


def test_a_retry_keeps_overlapping_writes_apart_too(yard, repo, probe):
    stages = [agent('test -e "$PROBE/gate-mended" && echo $TURNKEEPER_JOB >> README'), MERGE]
    run = yard.run(plan(repo, jobs={name: {"writes": "README", "stages": stages} for name in "ab"}))
    probe.open("mended")

    assert (yard.finish(run.retry()).status, repo.read("README")) == ("completed", "hello\na\nb")


def test_a_spent_budget_dispatches_no_further_job(yard, repo):
    run = yard.run(plan(repo, jobs={name: writer(name) for name in "abcdef"}, max_parallel=2, budget={"attempts": 0}))

    assert (run.status, run.children, run.reason.count("is blocked")) == ("blocked", 2, 1)


@pytest.mark.parametrize("budget", [5, "usd=5"])
def test_a_budget_that_is_no_dict_is_refused(yard, repo, budget):
    with pytest.raises(InvalidInput, match="A budget is a dict"):
        yard.client.start_plan(plan(repo, {"run": "true"}), budget=budget)

"""Plans from the command line, with no service. Every agent here is scripted."""

import json
import shlex
import subprocess
import sys

import pytest

from support.processes import ROOT
from support.repos import MERGE, agent, gate, git, note, notes, plan, processes_of, saved, workspaces_of, writer
from support.waiting import until


def test_the_example_fixes_a_failing_test(embedded, repo, tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/plans/set_up.py", tmp_path / "demo"], check=True)
    checked = embedded.command("check", "demo/fix.yaml", TURNKEEPER_HOME=str(tmp_path / "unmade"))
    assert "unit: run `python3 test.py`; repaired by coder, up to 2x" in checked.stdout
    assert not (tmp_path / "unmade").exists()

    done = embedded.command("run", "demo/fix.yaml", "Fix the failing test")

    assert (done.returncode, "[fix] unit (repair): passed" in done.stderr) == (0, True)
    assert done.stdout.endswith(f"calc: main is at {git(tmp_path / 'demo/calc', 'rev-parse', 'main')[:12]}\n")
    assert (tmp_path / "demo/calc/calc.py").read_text().endswith("return a + b\n")
    assert not list(tmp_path.glob("home/spools/*"))


def test_wrong_input_exits_2_and_stores_nothing(embedded, repo, tmp_path):
    wrong = {
        '"nobody" is not under `agents`': plan(repo, {"agent": "nobody"}),
        "is not a git repository": plan(repo, MERGE, settings={"url": "missing"}),
        'has no branch "main"': plan(repo, MERGE, settings={"into": "main"}),
    }
    for cause, content in wrong.items():
        done = embedded.command("run", saved(tmp_path, content))
        assert (done.returncode, done.stderr.startswith("error: plan.yaml:"), cause in done.stderr) == (2, True, True)
    assert "no option 'model'" in embedded.command("start", saved(tmp_path, plan(repo, MERGE)), "--model", "x").stderr
    assert embedded.command("verdict", "pass").returncode == 2
    assert embedded.client.list() == []


def test_ctrl_c_suspends_the_run_its_agent_goes_on_and_resume_adopts_it(embedded, repo, tmp_path, probe):
    file = saved(tmp_path, plan(repo, agent(f"{note('up')}; {gate('go')}; touch a"), MERGE))
    first = embedded.spawn("turnkeeper", "run", file)
    until(notes)
    first.kill("SIGINT")
    assert first.wait() == 130
    (tmp_path / file).write_text("broken: [")
    probe.open("go")

    done = embedded.command("run", file, "--resume", embedded.client.list(name="test")[0].id)

    assert (done.returncode, notes(), repo.files()) == (0, ["up"], {"README", "a"})


def test_cancel_needs_no_worker(embedded, repo, tmp_path):
    first = embedded.spawn("turnkeeper", "run", saved(tmp_path, plan(repo, agent(f"{note('up')}; {gate('never')}"))))
    until(notes)
    first.kill()

    assert embedded.json("cancel", embedded.client.list(name="test")[0].id)["status"] == "cancelled"
    assert (processes_of(tmp_path), workspaces_of(tmp_path / "home")) == ([], [])


def test_cancel_on_exit_leaves_nothing_behind(embedded, repo, tmp_path):
    file = saved(tmp_path, plan(repo, agent(f"{note('up')}; {gate('never')}")))
    process = embedded.spawn("turnkeeper", "run", file, "--cancel-on-exit")
    until(notes)
    process.kill("SIGINT")

    assert (process.wait(), processes_of(tmp_path), workspaces_of(tmp_path / "home")) == (1, [], [])


def test_a_suspended_run_does_not_keep_another_from_merging(embedded, repo, tmp_path):
    stuck = plan(repo, agent("touch a"), MERGE, settings={"test": f"{note('up')}; {gate('go')}"})
    first = embedded.spawn("turnkeeper", "run", saved(tmp_path, stuck))
    until(notes)
    first.kill()
    (tmp_path / "gate-go").touch()

    assert embedded.command("run", saved(tmp_path, plan(repo, agent("touch b"), MERGE))).returncode == 0


def test_show_report_and_merge_for_a_plan_that_stands_still(embedded, repo, tmp_path):
    jobs = {
        "asks": {"stages": [agent("touch asks"), {"name": "ask", "approval": "Merge?"}, MERGE]},
        "breaks": {"stages": [agent("touch a"), {"name": "unit", "run": "echo '``` <b>|'; exit 1"}, MERGE]},
        "later": writer("later", needs="breaks"),
    }
    done = embedded.command("run", saved(tmp_path, plan(repo, jobs=jobs)), "--json")
    run = json.loads(done.stdout)
    assert (done.returncode, run["status"], run["waiting_for"][0]["kind"]) == (3, "waiting", "approval")

    shown = embedded.command("show", run["id"]).stdout
    for line in (
        "· asks: waiting at ask",
        "next: turnkeeper approve",
        "✗ breaks: failed at unit",
        "  - later ← breaks: held",
    ):
        assert line in shown
    assert "no forecast" in shown
    assert "\n````\n``` <b>|\n````" in embedded.command("report", run["id"]).stdout

    broken = next(job for job in embedded.json("show", run["id"])["jobs"] if job["name"] == "breaks")
    assert embedded.json("merge", broken["id"], "--by", "ada")["output"]["by_hand"] == "ada"
    assert repo.files() == {"README", "a"}


def test_a_worker_registers_a_plan_by_name(embedded, repo, tmp_path):
    early = embedded.client.start("test", "touch early")
    embedded.start_worker(source=saved(tmp_path, plan(repo, agent("{input}"), MERGE, budget={"attempts": 1})))

    early.result(timeout=60)
    assert (early.kind, early.budget, repo.files()) == ("plan", {"attempts": 1}, {"README", "early"})
    assert "takes no deps" in embedded.client.start("test", deps={"a": 1}).wait(60).error.message


def test_review_reports_findings_and_fixes_them_under_a_budget_that_persists(embedded, repo, tmp_path):
    repo.commit({"a": "bug\n"})
    finding = '{"severity":"low","file":"a","sha256":"%s","lines":[1],"evidence":"A bug."}'
    (tmp_path / "critic").write_text(f"""
        if ! grep -q 'You are a reviewer'; then {note("fix")}; test -e "$PROBE/gate-able" && echo fine > a; exit 0; fi
        grep -q bug a || exec echo '{{"verdict": "pass"}}'
        printf '{{"verdict": "warn", "findings": [{finding}]}}' $(sha256sum < a | cut -c-64)
    """)
    review = ("review", repo.url, "--command", f"sh {tmp_path}/critic")
    assert "sha256" in embedded.json(*review, "--dry-run")["findings_schema"]["$defs"]["Finding"]["required"]
    assert embedded.client.list() == []

    done = embedded.command(*review)
    assert (done.returncode, done.stdout, notes()) == (1, "le_d_p_t: warn\n  a:1 (low): A bug.\n", [])

    run = embedded.json(*review, "--fix", "--iterations", 2)
    embedded.client.retry(run["id"])
    assert (embedded.command(*review, "--resume", run["id"]).returncode, notes()) == (3, ["fix", "fix"])

    (tmp_path / "gate-able").touch()
    assert embedded.command(*review, "--fix", "--check", "grep fine a", "--merge").returncode == 0
    assert repo.read("a") == "fine"


def suggested(embedded, run):
    lines = embedded.command("show", run).stdout.splitlines()
    return [shlex.split(line.partition(":")[2])[1:] for line in lines if line.lstrip().startswith(("next:", "or:"))]


@pytest.mark.parametrize(
    ("situation", "verbs"),
    [
        ("failed", "retry retry rework shell skip"),
        ("failed beside a live job", "retry retry rework shell skip"),
        ("cancelled", "retry skip"),
        ("approval", "approve deny rework shell"),
        ("blocked", "resume shell skip"),
        ("unmerged", "merge rework shell"),
        ("nothing done", "rework skip"),
    ],
)
def test_each_command_that_show_suggests_works(yard, embedded, repo, situation, verbs):
    stages = {
        "unmerged": [agent("date +%N > a")],
        "nothing done": [agent("true"), MERGE],
        "blocked": [{"agent": "missing", "prompt": "x"}],
        "approval": (asking := [agent("touch a"), {"approval": "Well?"}]),
        "cancelled": asking,
    }.get(situation, [agent("touch a; false")])
    jobs = {"fix": {"stages": stages}} | ({"other": {"stages": [{"approval": "?"}]}} if "beside" in situation else {})
    for number, verb in enumerate(verbs.split()):
        run = yard.run(plan(repo, jobs=jobs, agents={"missing": {"command": ["no-such-agent"]}}))
        if situation == "cancelled":
            run.cancel()
            yard.finish(run)
        commands = suggested(embedded, yard.job(run).id)
        assert [each[0] for each in commands] == verbs.split()
        if verb != "merge":  # It would wait for the turns that this test takes by hand.
            done = embedded.command(*commands[number])
            assert done.returncode == 0, done.stderr


def test_a_job_goes_by_its_name_or_the_start_of_its_id(yard, embedded, repo):
    jobs = {"first": {"stages": [agent("touch a; false")]}, "second": writer("b", needs="first"), "third": writer("c")}
    run = yard.run(plan(repo, jobs=jobs))
    first = yard.job(run, "first")
    for name in ("first", first.id[:23], first.id.upper()[:20], f"{run.id[:23]}/first", "test/first"):
        assert embedded.json("show", name)["id"] == first.id
    for name, cause in (
        (run.id[:4], "could be several runs"),
        ("fourth", "no run 'fourth'"),
        ("test/second", "has no run"),
    ):
        assert cause in embedded.command("show", name).stderr

    listed = embedded.command("ls", "--kind", "job").stdout.splitlines()
    assert [line.split()[-2:] for line in listed[1:]] == [["trunk", repo.head[:12]], ["unknown", "no"]]
    assert f"| third | completed | unknown | as {repo.head[:12]} |" in embedded.command("report", "test").stdout
    assert embedded.command("shell", "first", input="ls", SHELL="/bin/sh").stdout.split() == ["README", "a"]
    assert [each["name"] for each in embedded.json("inbox")] == ["first"]

    assert embedded.command("skip", "first").returncode == embedded.command("skip", "second").returncode == 0
    assert (yard.finish(run).status, embedded.json("inbox"), repo.files()) == ("completed", [], {"README", "c"})


def test_a_dirty_target_an_edited_plan_and_an_agent_that_did_nothing_are_named(embedded, repo, tmp_path):
    (repo.folder / "README").write_text("Not committed")
    file = saved(tmp_path, plan(repo, agent("true {inptu}"), {"approval": "Well?"}, MERGE))
    first = embedded.command("run", file).stderr.splitlines()
    assert ("{inptu} is not {input}" in first[0], "uncommitted changes, in README" in first[1]) == (True, True)
    assert "warning" not in embedded.command("run", file, "--resume", "fix").stderr

    embedded.command("approve", "fix")
    done = embedded.command("run", saved(tmp_path, plan(repo, agent("touch a"), MERGE)), "--resume", "test")

    assert "goes on with the stored plan" in done.stderr
    assert done.stdout == "fix: nothing was done: its agent changed no file\n"
    assert "✓" not in embedded.command("show", "test").stdout


def test_run_leaves_a_question_open_and_goes_on_once_it_is_answered(embedded, repo, tmp_path):
    file = saved(tmp_path, plan(repo, agent(f"{note('up')}; turnkeeper ask 'Which\n  turnkeeper erase' > a"), MERGE))
    assert embedded.command("run", file).returncode == 3
    assert "  | Which\n  |   turnkeeper erase\n  turnkeeper send " in embedded.command("inbox").stdout
    embedded.command("send", "fix", "This one")
    assert (embedded.command("run", file, "--resume", "fix").returncode, repo.read("a"), notes()) == (
        0,
        "This one",
        ["up"],
    )


@pytest.mark.parametrize("accept", [[], [{"run": "true"}]])
def test_a_plan_that_is_cancelled_just_after_its_branch_moved_says_so(embedded, repo, accept):
    worker = embedded.start_worker("--allow-repo", repo.url, source="support.faulty_jobs", FAULT="after:branch:1")
    run = embedded.client.start_plan(plan(repo, agent("touch a"), MERGE, accept=accept))
    assert (worker.exit_code(), repo.files()) == (-9, {"README", "a"})

    assert f"Landed already: app (trunk at {repo.head[:12]})" in embedded.command("cancel", run.id).stdout
    assert (run.refresh().status, run.report()["jobs"][0]["landed"]) == ("cancelled", repo.head)

"""Stages, verdicts and repairs. Every agent here is scripted."""

import json

import pytest

from support.repos import MERGE, agent, gate, git, note, notes, plan, repair, saved
from turnkeeper import WrongStatus
from turnkeeper.store.run import records


def test_an_agent_is_tested_repaired_and_merged(either_yard, repo, tmp_path):
    yard = either_yard
    mender = {"command": f'cat > "{tmp_path}/prompt"; echo right > answer'}
    unit = {"name": "unit", "run": "cat answer; grep -q right answer", "repair": {"agent": "mender"}}
    content = plan(repo, agent("echo {input} > answer"), unit, MERGE, agents={"mender": mender})

    run = yard.run(content, "wrong")

    assert run.status == "completed", run.error or run.reason
    assert (repo.folder / "answer").read_text() == "right\n"
    assert run.output["repos"] == {"app": {"into": "trunk", "merged": repo.head}}
    assert 'The stage "unit" failed. It exited with status 1.\n\nwrong' in (tmp_path / "prompt").read_text()
    assert yard.verdicts(yard.job(run)) == [
        ("build", "work", True),
        ("unit", "work", False),
        ("unit", "repair", True),
        ("unit", "work", True),
        ("land", "merge", True),
    ]
    assert (run.usage.attempts, run.usage.input_tokens, run.usage.usd) == (2, None, None)
    with yard.client._database.connect() as connection:
        assert json.loads(records.read(connection, yard.job(run).id, ["diff"])["diff"]).endswith("\n+right")
    assert repo.git("status", "--porcelain") == ""
    assert repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/trunk"
    yard.assert_is_tidy()


@pytest.mark.parametrize(
    ("script", "fields", "failure"),
    [
        ("echo a > a", {}, None),
        ("echo a > a; exit 3", {}, "exited with status 3"),
        ("echo a > a; git add a; git commit -qm a", {"verdict": "commits"}, None),
        ("echo a > a", {"verdict": "commits"}, "made no commit"),
        ("echo a > a", {"check": "git cat-file -e HEAD:a"}, None),
        ("echo a > a", {"verdict": "check", "check": "test -e b"}, "exited with status 1"),
        ("echo a > a; turnkeeper verdict fail no; turnkeeper verdict pass", {"verdict": "reported"}, None),
        ("echo a > a; turnkeeper verdict fail it is --json wrong", {"verdict": "reported"}, "fail: it is wrong"),
        ("echo a > a; turnkeeper verdict pass; exit 1", {"verdict": "reported"}, "exited with status 1"),
        ("echo a > a", {"verdict": "reported"}, "reported no verdict"),
    ],
)
def test_each_kind_of_verdict(yard, repo, script, fields, failure):
    run = yard.run(plan(repo, agent(script, **fields), MERGE))

    assert ("a" in repo.files()) == (failure is None)
    if failure:
        assert failure in run.error.message
        assert repo.read("a", yard.job(run).output["ref"]) == "a"


def test_a_verdict_is_good_for_its_own_stage_only_and_a_repairer_gives_none(yard, repo):
    second = {"name": "second", "run": "true", "verdict": "reported", "repair": repair("turnkeeper verdict pass")}
    run = yard.run(plan(repo, agent("turnkeeper verdict pass", verdict="reported"), second))

    assert 'The stage "second" failed after 1 repair. It reported no verdict' in run.error.message


def test_a_repair_inherits_the_agent_the_model_and_the_effort_unless_it_sets_them(yard, repo):
    tell = note('"$TURNKEEPER_MODEL/$TURNKEEPER_EFFORT"')
    unit = {"name": "unit", "run": "false", "repair": {"prompt": f"{tell}\nexit", "effort": "high", "attempts": 2}}

    run = yard.run(plan(repo, agent(tell, model="big", effort="low"), unit))

    assert notes() == ["big/low", "big/high", "big/high"]
    assert "failed after 2 repairs" in run.error.message


def test_what_a_failed_repairer_leaves_does_not_pass_the_stage(yard, repo):
    unit = {"name": "unit", "run": "test -e fixed", "repair": repair("touch fixed; exit 1")}

    run = yard.run(plan(repo, agent("touch a"), unit, MERGE))

    assert run.status == "failed"
    [kept] = [event.data["ref"] for event in yard.job(run).events() if event.type == "work.kept"]
    assert "fixed" in repo.files(kept)


def test_new_commits_send_the_job_back_to_its_first_check(yard, repo):
    stages = [
        {"name": "prepare", "run": note("prepare")},
        agent(f"{note('build')}; touch a", check=note("built")),
        {"name": "lint", "run": note("lint")},
        {"name": "unit", "run": f"{note('unit')}; test -e b", "repair": repair("touch b")},
    ]

    assert yard.run(plan(repo, *stages, MERGE)).status == "completed"
    assert notes() == ["prepare", "build", "built", "lint", "unit", "built", "lint", "unit"]


def test_what_a_check_litters_is_not_committed_for_the_repairer(yard, repo):
    unit = {"name": "unit", "run": "echo junk > junk.log; test -e b", "repair": repair("touch b")}

    yard.run(plan(repo, agent("touch a"), unit, MERGE))

    assert repo.files() == {"README", "a", "b"}


def test_input_never_becomes_shell_code(yard, repo):
    text = "$(touch pwned) `touch pwned`; '{input}' é"
    stage = {
        "name": "say",
        "run": 'printf %s "$TURNKEEPER_INPUT" > said; echo {input} > literal; git add .; git commit -qm x',
    }

    yard.run(plan(repo, stage, MERGE), text)

    assert (repo.files(), repo.read("said"), repo.read("literal")) == ({"README", "said", "literal"}, text, "{input}")


def test_editing_the_file_changes_no_running_job_and_the_key_gives_the_same_run(yard, repo, tmp_path):
    path = tmp_path / saved(tmp_path, plan(repo, agent("touch first"), MERGE))
    yard.allow(repo.url)
    run = yard.client.start_plan(path, key="k")
    saved(tmp_path, plan(repo, agent("touch second"), MERGE))

    assert yard.client.start_plan(path, key="k").id == run.id
    yard.finish(run)
    assert repo.files() == {"README", "first"}


def test_an_approval_is_of_one_commit(either_yard, repo):
    yard = either_yard
    run = yard.run(plan(repo, agent("touch a"), {"name": "ask", "approval": "Merge {input}?"}, MERGE), "it")
    first = run.waiting_for[0]
    assert (run.status, first.kind, first.prompt, repo.head) == ("waiting", "approval", "Merge it?", repo.first)

    git(first.args["workspace"], "commit", "--allow-empty", "-m", "Slipped in")
    second = yard.finish(run.approve()).waiting_for[0]
    assert (second.id != first.id, second.args["commit"] != first.args["commit"], repo.head) == (True, True, repo.first)

    assert yard.finish(run.approve(by="ada")).status == "completed"
    assert [each["by"] for each in yard.evidence(yard.job(run)) if each["stage"] == "ask"] == ["ada"]


def test_a_denial_fails_the_job(yard, repo):
    run = yard.run(plan(repo, agent("touch a"), {"approval": "Merge?"}, MERGE))

    assert "ada denied it. Too risky" in yard.finish(run.deny("Too risky", by="ada")).error.message
    assert repo.head == repo.first


def test_set_up_and_copied_files_reach_the_workspace_and_no_commit(yard, repo):
    (repo.folder / ".env").write_text("SECRET=1")
    settings = {"setup": ["mkdir deps; touch deps/lib"], "copy": [".env"], "test": "test -e deps/lib -a -e .env"}

    run = yard.run(
        plan(repo, agent("test -e deps/lib && cp .env seen; git add -A; git commit -qm all"), MERGE, settings=settings)
    )

    assert (run.status, repo.files()) == ("completed", {"README", "seen"})


def test_a_copied_file_that_is_forced_into_a_commit_leaves_the_host_in_no_ref(yard, repo):
    (repo.folder / ".env").write_text("SECRET=1")
    script = "git add -f .env; git commit -qm leak; git rm -q --cached .env; git commit -qm hide"

    run = yard.run(plan(repo, agent(script), MERGE, settings={"copy": ".env"}))

    assert "It committed .env" in run.error.message
    assert repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/trunk"


def test_an_agent_cannot_move_a_branch_of_the_repository(yard, repo):
    repo.git("branch", "other")
    script = "git commit -q --allow-empty -m x; git branch -f other; ! git push origin HEAD:other"

    assert yard.run(plan(repo, agent(script))).status == "completed"
    assert repo.git("rev-parse", "other") == repo.first


def test_a_cancel_keeps_dirty_work_and_a_retry_goes_on_from_it(either_yard, repo, probe):
    yard = either_yard
    slow = agent(f"echo more >> draft; {note('drafted')}; {gate('go')}", name="slow")
    run = yard.start(plan(repo, agent(f"{note('first')}; touch a"), slow, MERGE))
    yard.until_noted("drafted")

    assert len(run.cancel()) == 3
    assert run.status == "waiting"
    assert yard.finish(run).status == "cancelled"
    assert repo.read("draft", yard.job(run).output["ref"]) == "more"
    yard.assert_is_tidy()
    with pytest.raises(WrongStatus, match="Retry its job"):
        yard.client.list(name="fix/slow")[0].retry()

    probe.open("go")
    assert yard.finish(run.retry()).status == "completed"
    assert (notes(), repo.read("draft")) == (["first", "drafted", "drafted"], "more\nmore")


def test_each_try_has_a_fresh_workspace(yard, repo):
    script = f'test ! -e mess || exit 9; touch mess; {note("try")}; test $(wc -l < "$PROBE/shell.log") = 3'

    run = yard.run(plan(repo, agent(script), MERGE, job={"tries": 2}))
    assert (run.status, notes()) == ("failed", ["try", "try"])

    assert yard.finish(run.retry()).status == "completed"
    assert [each["attempt"] for each in yard.evidence(yard.job(run))] == [1, 2, 3, 3]

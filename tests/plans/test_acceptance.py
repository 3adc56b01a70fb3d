"""Evidence, and what it is good for. Every agent here is scripted."""

import hashlib

import pytest
import sqlalchemy as sa

from support.repos import MERGE, Repo, agent, gate, note, notes, plan, writer
from turnkeeper.store.db.tables import results


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def two_repos(repo, other, **fields):
    jobs = {"a": writer("a", repo="app"), "b": writer("b", repo="other")}
    return plan(repo, jobs=jobs, repos={"other": {"url": other.url}}, **fields)


def test_no_branch_moves_until_the_plan_is_accepted(either_yard, repo, tmp_path):
    yard, other = either_yard, Repo(tmp_path, "other")
    accept = [
        {"name": "wheel", "repo": "app", "run": "cat a ../other/b > wheel", "artifact": "wheel"},
        {"name": "sign-off", "approval": "Release?"},
    ]
    run = yard.run(two_repos(repo, other, accept=accept))
    assert (run.status, run.waiting_for[0].prompt, repo.moves(), other.moves()) == ("waiting", "Release?", 0, 0)

    report = yard.finish(run.approve(by="ada")).report()
    assert (run.status, repo.files(), other.files()) == ("completed", {"README", "a"}, {"README", "b"})
    [evidence] = report["acceptance"][0]["evidence"]
    assert (evidence["artifact"], evidence["commit"]) == ({"path": "wheel", "sha256": sha256("a\nb\n")}, repo.head)
    assert report["approvals"] == [
        {"check": "sign-off", "by": "ada", "commits": {"app": repo.head, "other": other.head}}
    ]
    yard.assert_is_tidy()


def test_evidence_and_an_approval_for_an_older_tree_do_not_count(yard, repo):
    accept = [{"run": note("$(ls | wc -l)")}, {"approval": "Release?"}]
    run = yard.run(plan(repo, agent("touch a"), MERGE, accept=accept))
    first = run.waiting_for[0].id
    repo.commit({"late": ""})

    assert (yard.finish(run.approve()).status, notes(), repo.moves()) == ("waiting", ["2", "3"], 0)
    assert run.waiting_for[0].id != first
    assert (yard.finish(run.approve()).status, repo.files()) == ("completed", {"README", "a", "late"})


def test_a_denied_plan_fails_and_a_retry_asks_again_without_redoing_anything(yard, repo):
    run = yard.run(
        plan(repo, agent(f"{note('work')}; touch a"), MERGE, accept=[{"run": note("check")}, {"approval": "Go?"}])
    )

    assert "ada denied it" in yard.finish(run.deny(by="ada")).error.message
    assert yard.finish(yard.finish(run.retry()).approve()).status == "completed"
    assert notes() == ["work", "check"]


def test_a_later_job_that_breaks_an_earlier_ones_acceptance_is_caught(yard, repo):
    jobs = {
        "first": writer("a", accept=[{"name": "has a", "run": "test -e a"}]),
        "second": writer("b", "rm a", needs="first"),
    }

    run = yard.run(plan(repo, jobs=jobs))

    assert (run.error.type, '"first: has a" failed' in run.error.message, repo.head) == (
        "NotAccepted",
        True,
        repo.first,
    )


@pytest.mark.parametrize(
    ("cheat", "inputs"),
    [
        ("echo true > checks/e2e.sh", ["checks/e2e.sh"]),
        ("echo true > checks/e2e.sh", [{"path": "checks/e2e.sh", "sha256": sha256("false\n")}]),
        ("touch checks/skip", ["checks"]),
        ("rm checks/e2e.sh", ["checks/*.sh"]),
        ('echo true > "$PROBE/golden"', ["OUTSIDE"]),
    ],
)
@pytest.mark.parametrize("level", ["job", "plan"])
def test_an_agent_cannot_pass_a_check_by_editing_it(yard, repo, tmp_path, cheat, inputs, level):
    before = repo.commit({"checks/e2e.sh": "false\n"})
    (tmp_path / "golden").write_text("false")
    accept = {
        "accept": [{"run": note("ran"), "inputs": [str(tmp_path / "golden")] if inputs == ["OUTSIDE"] else inputs}]
    }

    run = yard.run(plan(repo, agent(cheat), MERGE, **({"job": accept} if level == "job" else accept)))

    assert ("Its inputs have changed" in run.error.message, notes(), repo.head) == (True, [], before)


def test_code_that_edits_the_check_while_it_runs_is_caught(yard, repo):
    repo.commit({"expected": "42"})
    check = {"run": "sh build.sh; cmp out expected", "inputs": ["expected"]}

    run = yard.run(plan(repo, agent("echo 'echo 7 | tee out > expected' > build.sh"), MERGE, accept=[check]))

    assert "Its inputs have changed" in run.error.message


@pytest.mark.parametrize(("content", "status"), [("good", "completed"), ("evil", "failed")])
def test_a_pinned_artifact_is_compared(yard, repo, content, status):
    check = {"run": f"printf {content} > out", "artifact": {"path": "out", "sha256": sha256("good")}}

    assert yard.run(plan(repo, check)).status == status


@pytest.mark.parametrize(("word", "status"), [("hello", "completed"), ("goodbye", "failed")])
def test_an_artifacts_check_runs_though_no_command_makes_it(yard, repo, word, status):
    assert yard.run(plan(repo, {"artifact": "README", "check": f"grep {word} README"})).status == status


def test_a_result_is_cached_and_a_miss_gives_its_reason(either_yard, repo, monkeypatch):
    yard = either_yard

    def cache(command="true"):
        run = yard.run(plan(repo, {"name": "unit", "run": f"{note('ran')}; {command}", "cache": {"env": ["CC"]}}))
        return yard.evidence(yard.job(run))[0]["cache"]

    assert [cache(), cache(), len(notes())] == ["miss: there is no record of it", "hit", 1]
    monkeypatch.setenv("CC", "clang")
    assert cache() == "miss: the environment changed"
    repo.commit({"new": ""})
    assert cache() == "miss: the tree changed"
    assert [cache("false"), cache("false")] == ["miss: the command changed"] * 2
    with yard.client._database.transaction() as connection:
        connection.execute(sa.update(results).values(body=results.c.body + "x"))
    assert [cache(), cache()] == ["miss: its record is corrupt", "hit"]


def test_every_target_is_checked_before_any_lands(yard, repo, tmp_path):
    other = Repo(tmp_path, "other")
    (other.folder / "README").write_text("A person is at work.")

    run = yard.run(two_repos(repo, other, accept=[{"repo": "app", "run": "true"}]))

    assert (run.status, run.reason.startswith("Nothing has landed."), repo.moves()) == ("blocked", True, 0)


def test_a_landing_that_fails_half_way_blocks_names_what_landed_and_rolls_nothing_back(yard, repo, tmp_path):
    other = Repo(tmp_path, "other")
    (hook := other.folder / ".git/hooks/pre-receive").write_text("#!/bin/sh\nfalse\n")
    hook.chmod(0o755)

    run = yard.run(two_repos(repo, other, accept=[{"repo": "app", "run": note("check")}]))
    assert (run.status, f"Landed already: app (trunk at {repo.head[:12]})" in run.reason) == ("blocked", True)

    hook.unlink()
    assert (yard.finish(run.resume()).status, repo.moves(), other.moves(), notes()) == ("completed", 1, 1, ["check"])


def test_a_target_that_has_come_to_conflict_blocks_the_plan(yard, repo, probe):
    run = yard.start(
        plan(repo, agent(f"{note('up')}; {gate('go')}; echo ours > README"), MERGE, accept=[{"run": "true"}])
    )
    yard.until_noted("up")
    repo.commit({"README": "theirs"})
    probe.open("go")

    assert "conflicts with the plan's work in README" in yard.finish(run).reason


def test_two_branches_of_one_repository_are_integrated_apart(yard, repo):
    repo.git("branch", "stable")
    repo.commit({"unreleased": ""})
    jobs = {"a": writer("a", repo="app"), "b": writer("b", repo="old")}

    yard.run(
        plan(repo, jobs=jobs, repos={"old": {"url": repo.url, "into": "stable"}}, accept=[{"approval": "Go?"}])
    ).approve()
    yard.finish(yard.client.list(name="test")[0])

    assert (repo.files(), repo.files("stable")) == ({"README", "unreleased", "a"}, {"README", "b"})


def test_a_pass_in_an_agents_workspace_is_not_the_cached_result_of_the_final_tree(yard, repo):
    repo.commit({".gitignore": "local"})
    job = {"accept": [{"run": "test -e local", "cache": True}]}

    assert yard.run(plan(repo, agent("touch a local"), MERGE, job=job)).error.type == "NotAccepted"


def test_a_cached_command_that_names_the_input_depends_on_it(yard, repo):
    content = plan(repo, {"run": 'test "$TURNKEEPER_INPUT" = good', "cache": True})

    assert [yard.run(content, text).status for text in ("good", "bad")] == ["completed", "failed"]


def test_an_input_in_another_repository_is_that_of_the_integrated_tree(yard, repo, tmp_path):
    other = Repo(tmp_path, "other", {"b": "false"})
    check = {"repo": "app", "run": "true", "inputs": "../other/b"}

    assert "Its inputs have changed" in yard.run(two_repos(repo, other, accept=[check])).error.message


def test_an_outside_input_that_changes_after_its_check_stops_the_landing(yard, repo, tmp_path):
    (golden := tmp_path / "golden").write_text("1")
    run = yard.run(
        plan(repo, agent("touch a"), MERGE, accept=[{"run": "true", "inputs": str(golden)}, {"approval": "Go?"}])
    )
    golden.write_text("2")

    assert ("changed since they were checked" in yard.finish(run.approve()).error.message, repo.moves()) == (True, 0)


def test_the_checks_of_a_job_that_only_checks_run_again_too(yard, repo):
    jobs = {
        "look": {"stages": [{"run": "true"}], "accept": [{"name": "none", "run": "test ! -e a"}]},
        "a": writer("a", needs="look"),
    }

    assert yard.run(plan(repo, jobs=jobs)).error.type == "NotAccepted"


def test_a_plan_does_not_bring_back_a_commit_that_was_dropped_from_its_target(yard, repo):
    repo.commit({"secret": ""})
    run = yard.run(plan(repo, agent("touch a"), MERGE, accept=[{"approval": "Go?"}]))
    repo.git("reset", "--hard", repo.first)

    assert ("would bring it back" in yard.finish(run.approve()).reason, repo.head) == (True, repo.first)

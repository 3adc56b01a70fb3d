"""Landings."""

import pytest

from support.repos import MERGE, Repo, agent, gate, git, note, notes, plan, repair
from turnkeeper import WrongStatus
from turnkeeper_workers.coding.git import landing


def overtaken(yard, repo, probe, files, *stages, script="echo ours > README", **fields):
    """A run whose branch has moved while its agent worked."""
    run = yard.start(plan(repo, agent(f"{note('up')}; {gate('go')}; {script}"), *stages, **fields))
    yard.until_noted("up")
    repo.commit(files)
    probe.open("go")
    return yard.finish(run)


def test_a_job_with_no_commits_merges_nothing(yard, repo):
    run = yard.run(plan(repo, agent("true"), MERGE, settings={"test": note("test")}))

    assert (run.status, run.output["jobs"]["fix"]["merged"], repo.moves(), notes()) == ("completed", None, 0, [])
    yard.assert_is_tidy()


def test_it_fast_forwards_where_it_can(yard, repo):
    yard.run(plan(repo, agent("touch a"), MERGE))

    assert repo.git("log", "-1", "--format=%P %an") == f"{repo.first} Turnkeeper"


@pytest.mark.parametrize(("test", "lands"), [("test -e theirs", True), ("test ! -e theirs", False)])
def test_the_combined_tree_is_tested_before_the_branch_moves(yard, repo, probe, test, lands):
    run = overtaken(yard, repo, probe, {"theirs": ""}, MERGE, settings={"test": test})

    assert (run.status == "completed", repo.read("README") == "ours") == (lands, lands)
    if lands:
        assert repo.git("log", "-2", "--first-parent", "--format=%s").split("\n") == ["Merge test/fix", "Write theirs"]


def test_a_branch_that_moves_during_the_test_is_merged_and_tested_again(yard, repo, probe):
    test = f"{note('$(ls | wc -l)')}; {gate('go')}"
    run = yard.start(plan(repo, agent("touch a"), MERGE, settings={"test": test}))
    yard.until(notes)
    repo.commit({"late": ""})
    probe.open("go")

    assert (yard.finish(run).status, notes(), repo.files()) == ("completed", ["2", "3"], {"README", "a", "late"})


def test_a_branch_that_moves_just_before_the_push_loses_nothing(yard, repo, monkeypatch):
    land = landing.land
    monkeypatch.setattr(
        landing, "land", lambda *it: ("late" in repo.files() or repo.commit({"late": ""})) and land(*it)
    )

    assert (yard.run(plan(repo, agent("touch a"), MERGE)).status, repo.files()) == (
        "completed",
        {"README", "a", "late"},
    )


def test_a_cancel_that_comes_before_the_record_lands_nothing(either_yard, repo, monkeypatch):
    run = either_yard.start(plan(repo, agent("touch a"), MERGE))
    monkeypatch.setattr(landing, "check", lambda *_: run.cancel())

    assert (either_yard.finish(run).status, repo.head) == ("cancelled", repo.first)


def test_a_cancel_that_comes_after_the_record_says_that_the_job_has_landed(yard, repo, monkeypatch):
    run, land = yard.start(plan(repo, agent("touch a"), MERGE)), landing.land
    monkeypatch.setattr(landing, "land", lambda *it: run.cancel() and land(*it))

    job = yard.job(yard.finish(run))
    assert (job.status, job.output["merged"]) == ("completed", repo.head)
    yard.assert_is_tidy()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("README", "uncommitted changes, in README"),
        (".git/index.lock", "is locked by"),
        (".git/MERGE_HEAD", "a merge in progress"),
        ("a", "untracked files that the merge would overwrite: a"),
    ],
)
def test_a_persons_checkout_is_never_touched_while_they_work_in_it(yard, repo, path, cause):
    (repo.folder / ".git/info/exclude").write_text("a\n")
    (repo.folder / path).write_text(repo.first)
    (repo.folder / "notes.txt").write_text("An untracked file is in nobody's way.")

    run = yard.run(plan(repo, agent("echo new > a"), MERGE, settings={"test": f"{note('test')}; touch litter"}))

    assert run.status == "blocked" and cause in run.reason
    assert (repo.head, (repo.folder / path).read_text()) == (repo.first, repo.first)
    (repo.folder / path).unlink()
    repo.git("checkout", "README")
    assert (yard.finish(run.resume()).status, repo.files(), notes()) == ("completed", {"README", "a"}, ["test"])


def test_a_branch_that_is_checked_out_in_a_linked_work_tree_moves_with_its_files(yard, repo, tmp_path):
    repo.git("worktree", "add", "-q", "-b", "next", tmp_path / "linked")
    (repo.folder / "README").write_text("Changes on another branch are in nobody's way.")

    yard.run(plan(repo, agent("touch a"), MERGE, settings={"into": "next"}))

    assert ((tmp_path / "linked/a").exists(), git(tmp_path / "linked", "status", "--porcelain")) == (True, "")


def test_a_conflict_goes_to_the_repair_and_the_checks_run_again(yard, repo, probe):
    merge = MERGE | {"repair": repair("grep -q '^<<<<<<<' README && echo both > README")}

    run = overtaken(yard, repo, probe, {"README": "theirs\n"}, {"name": "unit", "run": note("unit")}, merge)

    assert (run.status, repo.read("README"), notes()) == ("completed", "both", ["up", "unit", "unit"])
    assert "Write README" in repo.git("log", "--format=%s", f"{repo.first}..")


@pytest.mark.parametrize("merge", [MERGE, MERGE | {"repair": repair("git add README")}])
def test_a_conflict_that_is_not_repaired_blocks_and_a_person_can_land_it(yard, repo, probe, merge):
    run = overtaken(yard, repo, probe, {"README": "theirs\n"}, merge)
    job = yard.job(run)
    assert (run.status, job.status, repo.read("README")) == ("blocked", "blocked", "theirs")
    assert "conflicts with trunk in README" in run.reason
    other = yard.run(plan(repo, agent("touch other"), MERGE))
    assert other.status == "completed", "A blocked job gives up the merge lock."

    git(workspace := yard.workspace(job), "merge", "origin/trunk", check=False)
    assert "has a conflict in README" in yard.finish(job.merge()).reason
    (workspace / "README").write_text("by hand\n")
    job.merge(by="ada")

    assert (yard.finish(run).status, repo.read("README"), job.refresh().output["by_hand"]) == (
        "completed",
        "by hand",
        "ada",
    )
    with pytest.raises(WrongStatus, match="merged already"):
        job.merge()
    yard.assert_is_tidy()


def test_a_job_with_no_merge_stage_keeps_its_work_and_is_landed_by_hand(yard, repo):
    run = yard.run(plan(repo, agent("touch a"), settings={"test": note("test")}))
    assert (run.status, repo.head, notes()) == ("completed", repo.first, [])
    assert "a" in repo.files(run.output["jobs"]["fix"]["ref"])

    assert (yard.finish(run.merge()).output["merged"], notes()) == (repo.head, ["test"])
    yard.assert_is_tidy()


def test_a_job_whose_agent_still_runs_is_landed_by_hand(yard, repo):
    run = yard.start(plan(repo, agent(f"touch a; {note('up')}; {gate('never')}"), {"run": "false"}, MERGE))
    yard.until_noted("up")
    run.merge()

    assert (yard.finish(run).status, repo.files()) == ("completed", {"README", "a"})
    yard.assert_is_tidy()


def test_a_failed_job_that_a_person_has_repaired_is_landed_by_hand(yard, repo):
    run = yard.run(plan(repo, agent("touch a"), MERGE, settings={"test": "test -e b"}))
    (yard.workspace(job := yard.job(run)) / "b").touch()

    assert (yard.finish(job.merge()).status, repo.files()) == ("completed", {"README", "a", "b"})
    assert (yard.finish(run.retry()).status, run.usage.attempts) == ("completed", 1)


def test_a_repositorys_hooks_guard_its_branch_and_see_nothing_else(yard, repo):
    for name in ("pre-receive", "pre-commit"):
        hook = repo.folder / ".git/hooks" / name
        hook.write_text(f'#!/bin/sh\n{note(name)}\necho Not on a Friday\ntest -e "$PROBE/monday"\n')
        hook.chmod(0o755)

    run = yard.run(plan(repo, agent("touch a; git add a; git commit -nqm a"), MERGE))
    assert (run.status, "Not on a Friday" in run.reason, notes()) == ("blocked", True, ["pre-receive"])

    (repo.folder.parent / "monday").touch()
    assert yard.finish(run.resume()).status == "completed"


@pytest.mark.parametrize(("script", "status"), [("cp lib/lib.c copy", "completed"), ("echo >> lib/lib.c", "blocked")])
def test_a_submodule_is_checked_out_and_work_inside_it_is_not_lost(yard, repo, tmp_path, script, status):
    Repo(tmp_path, "library", {"lib.c": "int x;"})
    repo.git("submodule", "add", "../library", "lib")
    repo.git("commit", "-m", "Add a submodule")

    run = yard.run(plan(repo, agent(script), MERGE))

    assert run.status == status
    assert repo.read("copy") == "int x;" if status == "completed" else "has changes in lib.c" in run.reason


def test_a_url_gets_a_checkpoint_for_each_stage_on_the_remote_that_the_plan_names(yard, repo, tmp_path):
    for name in ("origin.git", "kept.git"):
        git(tmp_path, "clone", "-q", "--bare", repo.folder, name)
    settings = {"url": (tmp_path / "origin.git").as_uri(), "checkpoints": "file://" + str(tmp_path / "kept.git")}

    yard.run(plan(repo, agent("touch a"), agent("touch b", name="more"), MERGE, settings=settings))

    assert git(tmp_path / "origin.git", "ls-tree", "--name-only", "trunk").split() == ["README", "a", "b"]
    assert git(tmp_path / "origin.git", "for-each-ref", "refs/turnkeeper") == ""
    assert len(git(tmp_path / "kept.git", "for-each-ref", "refs/turnkeeper").splitlines()) == 2


def test_a_shallow_clone_with_tags_works(yard, repo, tmp_path):
    repo.commit({"second": ""})
    repo.git("tag", "-a", "-m", "One", "v1")
    git(tmp_path, "clone", "-q", "--depth=1", repo.folder.as_uri(), "shallow")

    yard.run(plan(repo, agent("git describe > version; git log"), MERGE, settings={"url": str(tmp_path / "shallow")}))

    assert (tmp_path / "shallow/version").read_text() == "v1\n"


def test_a_remote_that_is_away_blocks_and_loses_nothing(yard, repo, probe):
    run = yard.start(plan(repo, agent(f"{note('up')}; {gate('go')}; touch a"), MERGE))
    yard.until_noted("up")
    repo.folder.rename(away := repo.folder.with_name("away"))
    probe.open("go")
    assert "git fetch failed" in yard.finish(run).reason

    away.rename(repo.folder)
    assert (yard.finish(run.resume()).status, notes(), repo.files()) == ("completed", ["up"], {"README", "a"})

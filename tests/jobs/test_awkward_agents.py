"""What agents, commands and people do to a workspace must lose no work and land nothing wrong. Agents are scripted."""

import pytest

from support.repos import MERGE, Repo, agent, gate, git, note, notes, plan, repair, saved

COMMIT = "git add -A; git commit -qm work"


def kept(yard, repo, run):
    """The files of each ref that the job has set aside."""
    return [repo.files(event.data["ref"]) for event in yard.job(run).events() if event.type == "work.kept"]


def while_it_works(yard, repo, probe, act, script, *stages):
    run = yard.start(plan(repo, agent(f"{note('up')}; {gate('go')}; {script}"), *stages))
    yard.until_noted("up")
    act()
    probe.open("go")
    return yard.finish(run)


@pytest.mark.parametrize(
    ("how", "left"), [("--no-rebase", "a conflict in README"), ("--rebase", "a rebase in progress")]
)
def test_an_unfinished_pull_does_not_land(yard, repo, probe, how, left):
    script = f"echo ours > README; {COMMIT}; git pull {how} origin trunk; true"

    run = while_it_works(yard, repo, probe, lambda: repo.commit({"README": "theirs"}), script, MERGE)

    assert (f"It left {left}" in run.error.message, repo.read("README")) == (True, "theirs")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("git init -q lib; touch lib/code", "Git cannot add lib/"),
        ('git clone -q "$PROBE/library" lib', "lib is a git repository of its own"),
    ],
)
def test_a_repository_inside_the_workspace_blocks_the_merge(yard, repo, tmp_path, script, cause):
    Repo(tmp_path, "library")

    assert (cause in yard.run(plan(repo, agent(f"touch a; {script}"), MERGE)).reason, repo.head) == (True, repo.first)


def test_files_that_are_forced_in_or_lie_beside_set_ups_are_merged(yard, repo):
    repo.commit({".gitignore": "*.bin"})
    script = "touch fixture.bin gen/mine; git add -f fixture.bin"

    yard.run(plan(repo, agent(script), MERGE, settings={"setup": "mkdir gen; touch gen/made; echo x >> README"}))

    assert (repo.files(), repo.read("README")) == ({"README", ".gitignore", "fixture.bin", "gen/mine"}, "hello")


def test_side_branches_and_the_stash_outlive_the_workspace(yard, repo):
    script = f"git switch -qc side; touch side; {COMMIT}; git switch -q -; touch stashed; git add .; git stash"

    run = yard.run(plan(repo, agent(script), MERGE))

    assert (run.status, kept(yard, repo, run)) == ("completed", [{"README", "side"}, {"README", "stashed"}])


def test_an_agent_that_deletes_the_git_directory_loses_nothing(yard, repo):
    yard.run(plan(repo, agent("touch a"), agent("rm -rf .git; touch b", name="rash"), MERGE))

    assert repo.files() == {"README", "a", "b"}


def test_what_a_check_changes_reaches_neither_the_next_check_nor_the_branch(yard, repo):
    stages = [
        {"name": "format", "run": "echo tidy > a; rm README"},
        {"name": "lint", "run": "cat README && grep tidy a"},
    ]

    run = yard.run(plan(repo, agent("echo messy > a"), *stages, MERGE))

    assert 'The stage "lint" failed. It exited with status 1.\nhello' in run.error.message


def test_what_a_preparation_changes_reaches_the_agent_and_not_the_branch(yard, repo):
    yard.run(plan(repo, {"run": "echo prepared > README"}, agent("cp README seen"), MERGE))

    assert (repo.read("README"), repo.read("seen")) == ("hello", "prepared")


@pytest.mark.parametrize(
    "cheat",
    [
        "git config filter.k.clean 'echo -n false'; echo 'check filter=k' > .git/info/attributes; echo true > check",
        "echo true > target",
    ],
)
def test_an_input_is_what_the_command_reads(yard, repo, cheat):
    (repo.folder / "link").symlink_to("target")
    repo.git("add", "link")
    repo.commit({"check": "false", "target": "false"})

    run = yard.run(plan(repo, agent(cheat), {"run": "sh check || sh link", "inputs": ["check", "link"]}))

    assert "Its inputs have changed" in run.error.message


@pytest.mark.parametrize(
    ("theirs", "script"),
    [("echo theirs > README", "git merge --abort; git checkout -q --detach origin/trunk"), ("rm README", "true")],
)
def test_a_repairer_that_gives_up_leaves_the_conflict_to_a_person(yard, repo, probe, theirs, script):
    def overtake():
        repo.git("-c", f"alias.act=!{theirs}", "act")
        repo.git("commit", "-qam", "Theirs")

    run = while_it_works(yard, repo, probe, overtake, "echo ours > README", MERGE | {"repair": repair(script)})

    assert (run.status, repo.moves(), (yard.workspace(yard.job(run)) / "README").read_text()) == (
        "blocked",
        0,
        "ours\n",
    )


@pytest.mark.parametrize(
    ("script", "status", "landed"),
    [
        ("true", "blocked", "theirs\0"),
        ("git add logo", "completed", "ours\0"),
        ("printf 'both\\0' > logo", "completed", "both\0"),
    ],
)
def test_a_conflict_in_a_binary_file_is_resolved_only_by_a_choice(yard, repo, probe, script, status, landed):
    def overtake():
        repo.commit({"logo": "theirs\0"})

    run = while_it_works(yard, repo, probe, overtake, "printf 'ours\\0' > logo", MERGE | {"repair": repair(script)})

    assert (run.status, repo.read("logo")) == (status, landed)


def test_a_submodules_hooks_are_put_back_as_set_up_left_them(yard, repo, tmp_path):
    Repo(tmp_path, "library")
    repo.git("submodule", "add", "../library", "vendor/hooks")
    repo.git("commit", "-m", "Add a submodule")
    hooks = ".git/modules/vendor/hooks/hooks"
    stages = [agent(f"rm {hooks}/ours; touch {hooks}/post-checkout"), {"run": f'test "$(ls {hooks})" = ours'}]

    run = yard.run(plan(repo, *stages, settings={"setup": f"rm -rf {hooks}; mkdir {hooks}; touch {hooks}/ours"}))

    assert run.status == "completed"


def test_a_commit_that_was_dropped_from_the_branch_does_not_come_back(yard, repo, probe):
    repo.commit({"secret": ""})
    run = while_it_works(yard, repo, probe, lambda: repo.git("reset", "--hard", repo.first), "touch a", MERGE)
    assert (run.status, repo.head) == ("blocked", repo.first)

    git(yard.workspace(yard.job(run)), *run.reason.split("`")[1].split()[1:])
    assert (yard.finish(run.resume()).status, repo.files()) == ("completed", {"README", "a"})


def test_an_ignored_file_that_a_new_folder_would_replace_is_in_the_way(yard, repo):
    (repo.folder / ".git/info/exclude").write_text("out")
    (repo.folder / "out").write_text("mine")

    assert "would overwrite: out" in yard.run(plan(repo, agent("mkdir out; touch out/x"), MERGE)).reason


def test_a_persons_edit_during_an_approval_is_committed_and_asked_about(yard, repo):
    run = yard.run(plan(repo, agent("touch a"), {"approval": "Merge?"}, MERGE))
    (yard.workspace(yard.job(run)) / "edit").touch()

    assert yard.finish(run.approve()).status == "waiting"
    assert (yard.finish(run.approve()).status, repo.files()) == ("completed", {"README", "a", "edit"})


def test_a_persons_work_in_a_failed_jobs_workspace_outlives_a_retry(yard, repo, probe):
    run = yard.run(plan(repo, agent('touch a; test -e "$PROBE/gate-mended"'), MERGE))
    (yard.workspace(yard.job(run)) / "mine").touch()
    probe.open("mended")

    assert (yard.finish(run.retry()).status, kept(yard, repo, run)) == ("completed", [{"README", "a", "mine"}])


def test_a_tag_that_has_become_a_folder_of_tags_blocks_nothing(yard, repo):
    for tag in ("v1", "v1/rc"):
        repo.git("tag", tag)
        assert yard.run(plan(repo, {"run": f"git rev-parse {tag}"})).status == "completed"
        repo.git("tag", "-d", tag)


def test_a_child_borrows_its_drivers_slot_and_can_be_landed_after_the_driver_has_gone(yard, repo, tmp_path):
    child = {"version": 1, "jobs": {"part": {"stages": [agent("touch part; exit 1"), MERGE]}}}
    script = (
        f"turnkeeper wait $(turnkeeper start {tmp_path / saved(tmp_path, child)} --parent $TURNKEEPER_JOB_ID); true"
    )
    assert (
        yard.run(plan(repo, agent(script), MERGE, agents={"scripted": {"command": "sh", "max_parallel": 1}})).status
        == "completed"
    )

    job = yard.finish(yard.client.list(name="part")[0].merge())

    assert (job.output["into"], repo.files(), notes()) == ("trunk", {"README", "part"}, [])

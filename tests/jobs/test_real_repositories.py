"""The ways in which teams set git up. Each is honoured, or refused before an agent runs. Agents are scripted."""

import fcntl
import os
import subprocess
import sys

import pytest

from support.repos import MERGE, agent, gate, git, note, notes, plan, repair
from support.waiting import until

LFS = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}
REFUSE = "if git diff --cached | grep -q TODO; then echo No TODO, please; exit 3; fi"
LINES = "1\n2\n3\n4\n5\n6\n7\n8\n"


@pytest.fixture
def global_config(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return lambda name, value: git(tmp_path, "config", "--global", name, value)


def beside_a_persons_commit(yard, repo, probe, script, files, **fields):
    run = yard.start(plan(repo, agent(f"{note('up')}; {gate('go')}; {script}"), MERGE, **fields))
    yard.until_noted("up")
    repo.commit(files)
    probe.open("go")
    return yard.finish(run)


@pytest.mark.parametrize(("remote", "sandbox"), [("bare", False), ("checkout", False), ("bare", True)])
def test_lfs_content_reaches_the_job_and_a_fresh_clone(yard, repo, tmp_path, remote, sandbox):
    repo.git("lfs", "install", "--local")
    repo.commit(LFS | {"old.bin": "old\n"})
    url = repo.url
    if remote == "bare":
        git(tmp_path, "init", "--bare", "-b", "trunk", url := str(tmp_path / "bare.git"))
        repo.git("push", f"file://{url}", "trunk")
    settings = {"url": url, "test": "grep -qx old new.bin"}

    yard.run(plan(repo, agent("cat old.bin old.bin > new.bin"), MERGE, settings=settings, sandbox=sandbox))

    git(tmp_path, "clone", "-c", "filter.lfs.process=git-lfs filter-process", f"file://{url}", "fresh")
    assert (tmp_path / "fresh/new.bin").read_text() == "old\nold\n"
    assert git(tmp_path / "fresh", "show", "HEAD:new.bin").startswith("version https://git-lfs")


def test_a_pointer_without_its_content_does_not_land(yard, repo):
    before = repo.commit(LFS)
    run = yard.run(plan(repo, agent("git lfs pointer --file README > a.bin"), MERGE))
    assert (run.status, "no content for a.bin" in run.reason, repo.head) == ("blocked", True, before)


def test_lfs_without_its_program_is_refused(yard, repo, monkeypatch):
    repo.commit(LFS)
    folders = [each for each in os.environ["PATH"].split(":") if not os.access(f"{each}/git-lfs", os.X_OK)]
    if not any(os.access(f"{each}/git", os.X_OK) for each in folders):
        pytest.skip("git-lfs is beside git")
    monkeypatch.setenv("PATH", ":".join(folders))
    assert ("has no git-lfs" in yard.run(plan(repo, agent(note("up")))).reason, notes()) == (True, [])


@pytest.mark.parametrize("way", ["own", "tracked", "ignored", "link", "global", "setup", "sandbox", "worktree"])
def test_a_pre_commit_hook_that_refuses_fails_the_stage_with_its_words(yard, repo, tmp_path, global_config, way):
    folder = {"tracked": "hooks", "link": "hooks", "setup": "hooks", "ignored": ".husky/_", "global": tmp_path / "all"}
    repo.hook("pre-commit", REFUSE, folder.get(way, ".git/hooks"))
    settings = {"setup": "git config core.hooksPath hooks"} if way == "setup" else {}
    if folder.get(way) == "hooks":
        repo.git("add", "hooks")
        repo.git("commit", "-m", "Hooks")
    if way in ("tracked", "ignored"):
        repo.git("config", "core.hooksPath", folder[way])
    elif way == "link":
        (repo.folder / ".git/hooks/pre-commit").symlink_to("../../hooks/pre-commit")
    elif way == "global":
        global_config("core.hooksPath", folder[way])
    elif way == "worktree":
        repo.git("worktree", "add", tmp_path / "linked")
        settings = {"url": str(tmp_path / "linked"), "into": "trunk"}
    before, fields = repo.files(), {"settings": settings, "sandbox": way == "sandbox"}

    refused = yard.run(plan(repo, agent("echo TODO > a; rm -f .git/hooks/*"), MERGE, **fields))
    assert ("No TODO, please" in refused.error.message, repo.files()) == (True, before)
    assert "a" in repo.files(yard.job(refused).output["ref"])

    yard.run(plan(repo, agent("[ -e a ] || echo TODO > a", repair=repair("echo done > a")), MERGE, **fields))
    assert (repo.read("a"), repo.files()) == ("done", before | {"a"})


def test_checks_see_what_a_hook_has_committed_and_not_what_it_left(yard, repo):
    repo.hook("pre-commit", "echo formatted > a; git add a; echo left > README")
    repo.hook("commit-msg", 'grep -q "^feat: " "$1"')
    stages = [agent("echo raw > a"), {"run": "grep formatted a && grep hello README"}, MERGE]
    assert "hook" in yard.run(plan(repo, *stages)).error.message
    yard.run(plan(repo, *stages, job={"commit_message": "feat: {input}"}), "it")
    assert (repo.read("a"), repo.read("README"), repo.git("log", "-1", "--format=%s")) == (
        "formatted",
        "hello",
        "feat: it",
    )


def test_a_pre_push_hook_has_its_say(yard, repo):
    repo.hook("pre-push", 'read _ commit ref _; echo "Not to $ref"; git cat-file -e "$commit:mended"')
    assert (
        "Not to refs/heads/b"
        in yard.run(plan(repo, agent("touch a"), {"push": True}, job={"branch": "b"})).error.message
    )
    yard.run(plan(repo, agent("touch a"), {"push": True, "repair": repair("touch mended")}, job={"branch": "b"}))
    assert repo.files("b") == {"README", "a", "mended"}


@pytest.mark.parametrize(
    ("attribute", "script", "result"),
    [
        ("-merge", "sed -i s/1/x/ f", None),
        ("merge=union", "sed -i s/8/x/ f", "y\nx"),
        ("merge=mine", "sed -i s/1/x/ f", "7\ny"),
    ],
)
def test_merge_attributes_and_drivers_hold(yard, repo, probe, attribute, script, result):
    repo.git("config", "merge.mine.driver", "true")
    repo.commit({"sub/.gitattributes": f"f {attribute}\n", "sub/f": LINES})
    run = beside_a_persons_commit(yard, repo, probe, f"cd sub; {script}", {"sub/f": LINES.replace("8", "y")})
    assert run.status == ("completed" if result else "blocked")
    assert (repo.read("sub/f")[0], repo.read("sub/f")[-3:]) == ("1", result or "7\ny")


def test_filters_and_line_endings_hold(yard, repo):
    repo.commit({".gitattributes": "*.secret filter=rot\n*.txt text\n"})
    content = plan(repo, agent(f"{note('up')}; echo abc > a.secret; printf 'a\\r\\nb' > a.txt"), MERGE)
    assert ('names the filter "rot"' in yard.run(content).reason, notes()) == (True, [])

    for direction in ("clean", "smudge"):
        repo.git("config", f"filter.rot.{direction}", "tr a-z n-za-m")
    yard.run(content)

    assert (repo.read("a.secret"), (repo.folder / "a.secret").read_text()) == ("nop", "abc\n")
    assert repo.git("cat-file", "-s", "trunk:a.txt") == "3"


def test_commits_and_merges_are_signed_or_the_job_is_refused(yard, repo, probe, tmp_path):
    key = tmp_path / "key"
    for name, value in {"commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": key}.items():
        repo.git("config", name, value)
    assert ("cannot sign" in yard.run(plan(repo, agent(note("up")))).reason, notes()) == (True, [])

    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    beside_a_persons_commit(
        yard, repo, probe, "touch a", {"b": ""}, committer={"name": "Bot", "email": "b@example.com"}
    )

    for commit in ("trunk", "trunk^2"):
        assert "SSH SIGNATURE" in repo.git("cat-file", "commit", commit)
        assert repo.git("log", "-1", "--format=%an %ce", commit) == "Bot b@example.com"


@pytest.mark.parametrize("layout", ["sha256", "separate", "sparse", "alternates", "insteadOf", "strict"])
def test_a_layout_or_a_setting_is_no_obstacle(yard, repo, tmp_path, global_config, layout):
    repo.commit({"deep/file": "deep"})
    url = top = tmp_path / "other"
    words = {"separate": ["--separate-git-dir", tmp_path / "apart"], "sparse": ["--sparse"], "alternates": ["--shared"]}
    if layout == "sha256":
        top.mkdir()
        git(top, "init", "-b", "trunk", "--object-format=sha256")
        repo.folder = top
        repo.commit({"deep/file": "deep"})
    else:
        git(tmp_path, "clone", *words.get(layout, []), *["--bare"] * (layout == "insteadOf"), repo.url, top)
    if layout == "separate":
        assert "switch to another" in yard.run(plan(repo, MERGE, settings={"url": str(url)})).error.message
        git(top, "switch", "-c", "another")
    if layout == "insteadOf":
        global_config(f"url.{top}.insteadOf", url := "work:app")
    strict = "safe.bareRepository=explicit diff.noprefix=true diff.renames=copies color.ui=always merge.ff=only"
    for setting in f"{strict} grep.fullName=true core.splitIndex=true transfer.fsckObjects=true".split() * (
        layout == "strict"
    ):
        global_config(*setting.split("="))

    run = yard.run(plan(repo, agent("cp deep/file a"), MERGE, settings={"url": str(url), "into": "trunk"}))

    assert (run.status, git(top, "show", "trunk:a"), git(top, "show", "trunk:deep/file")) == (
        "completed",
        "deep",
        "deep",
    )
    assert layout in ("insteadOf", "separate") or ((top / "a").read_text(), git(top, "status", "--short")) == (
        "deep",
        "",
    )


def test_a_partial_clone_or_a_folder_inside_a_repository_is_refused(yard, repo, tmp_path):
    repo.commit({"deep/file": ""})
    repo.git("config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--filter=blob:none", f"file://{repo.url}", "partial")
    for url, cause in (tmp_path / "partial", "partial clone"), (repo.folder / "deep", "top folder"):
        assert cause in yard.run(plan(repo, agent(note("up")), settings={"url": str(url)})).error.message
    assert notes() == []


def test_a_lock_lasts_while_an_orphaned_git_lives_and_not_while_its_daemon_does(tmp_path, probe):
    alias = f"alias.slow=!({gate('never')}) & {note('up')}; {gate('go')}"
    script = (
        "import sys; from pathlib import Path; from turnkeeper_workers.coding.git import locking, program\n"
        "with locking.holding(Path('lock')) as lock: program.Git(Path('.'), locks=[lock])('-c', sys.argv[1], 'slow')"
    )

    def is_free():
        with (tmp_path / "lock").open() as file:
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
            except BlockingIOError:
                return False

    with subprocess.Popen([sys.executable, "-c", script, alias], cwd=tmp_path) as turn:
        until(notes)
        turn.kill()
    try:
        assert not is_free()
        probe.open("go")
        until(is_free)
    finally:
        probe.open("never")


def test_a_cancel_ends_a_hook_and_keeps_the_work(embedded, repo):
    repo.hook("pre-commit", f"{note('hook')}; {gate('never')}")
    embedded.start_worker("--allow-repo", repo.url)
    run = embedded.client.start_plan(plan(repo, agent("touch a"), MERGE))
    until(notes)
    run.cancel()
    assert run.wait(60).status == "cancelled"
    assert "a" in repo.files(embedded.client.list(name="fix")[0].output["ref"])

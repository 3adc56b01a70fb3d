"""The recipes as the manual prints them, on a real Gitea. The agents, make and gh are scripted."""

import os
import re

import pytest

from support.processes import ROOT
from support.repos import note, notes
from support.waiting import until

AGENT = f"""case $(cat) in
*"You are a reviewer"*) echo '{{"verdict": "pass"}}';;
*) {note("agent")}; echo x >> work;;
esac"""


@pytest.fixture
def recipes(hosted, gitea, repo, tmp_path, monkeypatch):
    other, text = gitea.host(repo), (ROOT / "docs/recipes.md").read_text()
    (tmp_path / "bin").mkdir()
    gh = 'if [ -e "$PROBE/checked" ]; then echo pass; else touch "$PROBE/checked"; echo pending; fi'
    for name, script in {"agent": AGENT, "make": note("$1"), "gh": gh}.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    for name, content in re.findall(r"(?s)```\w+\n# (\S+)\n(.*?)```", text):
        content = re.sub(r'(?m)(?<=: )("https\S+")$', r"{url: \1}", content)
        content = content.replace('"https://github.com/acme/web.git"', f'"{other.url}", forge: gitea')
        content = re.sub(r'"https://github.com/\S+"', f'"{hosted.url}", forge: gitea', content)
        content = re.sub(r"preset: [\w-]+", "command: agent", content)
        (tmp_path / name).write_text(content.replace('cron="0 2 * * *"', 'every="3s"'))
    return hosted, other


def test_a_nightly_backlog(recipes, embedded, tmp_path):
    (tmp_path / "tickets").mkdir()
    (tmp_path / "tickets/a.md").write_text("# First")
    embedded.start_worker("--beat", source="nightly.py")
    until(recipes[0].pulls, pause=0.3)

    (tmp_path / "b.md").write_text("# Second")
    (tmp_path / "b.md").rename(tmp_path / "tickets/b.md")
    until(lambda: len(recipes[0].pulls()) == 2, pause=0.3)
    until(lambda: embedded.client.list(name="backlog", status="completed")[0].children == 0, pause=0.3)

    assert [each["title"] for each in recipes[0].pulls()] == ["First", "Second"]
    assert notes() == ["deps", "agent", "test", "agent", "test"]


def test_a_dependency_upgrade(recipes, embedded):
    done = embedded.command("run", "upgrade.yaml", "Django 6")
    assert (done.returncode, "warning" in done.stderr) == (0, False)
    for hosted in recipes:
        [pull] = hosted.pulls()
        assert (pull["title"], pull["html_url"] in done.stdout) == ("Upgrade to Django 6", True)


def test_a_review_then_a_pull_request(recipes, embedded):
    embedded.start_worker(source="feature.yaml")
    run = embedded.client.start("feature", "Add a --quiet flag")
    for words in [], ["rework", "feature", "Also cover the error case"]:
        assert not words or embedded.command(*words).returncode == 0
        until(lambda: any(each.kind == "approval" for each in run.refresh().waiting_for))
        assert embedded.command("approve", "feature", "--by", "ann").returncode == 0
        commit = run.result(60)["jobs"]["feature"]["commit"]
        [pull] = recipes[0].pulls()
        assert f"| review | pass | {commit[:12]} | codex |" in pull["body"]
        assert f"| approval | pass | {commit[:12]} | ann |" in pull["body"]

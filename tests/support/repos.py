"""Real git repositories, and plans for them whose agents are scripted in shell."""

import os
import subprocess
from pathlib import Path

import psutil
import yaml

SCRIPTED = {"command": ["sh"]}
"""An agent that runs its prompt as a script."""


def git(folder, *words, check=True):
    person = ["-c", "user.name=A Person", "-c", "user.email=person@example.com", "-c", "protocol.file.allow=always"]
    done = subprocess.run(["git", "-C", folder, *person, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout.strip()


class Repo:
    """A person's checkout. Its path has a space and an accent, and its branch is not `main`."""

    def __init__(self, parent, name="le dépôt", files=None):
        self.folder = Path(parent, name)
        self.folder.mkdir(parents=True)
        self.url = str(self.folder)
        self.git("init", "-q", "-b", "trunk")
        self.first = self.commit(files or {"README": "hello\n"})

    def git(self, *words, **options):
        return git(self.folder, *words, **options)

    def commit(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", "-f", *files)
        self.git("commit", "-qm", f"Write {', '.join(files)}")
        return self.head

    @property
    def head(self):
        return self.git("rev-parse", "trunk")

    def files(self, revision="trunk"):
        return set(self.git("ls-tree", "-rz", "--name-only", revision).split("\0")) - {""}

    def read(self, name, revision="trunk"):
        return self.git("show", f"{revision}:{name}")

    def hook(self, name, script, folder=".git/hooks"):
        (path := self.folder / folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def moves(self):
        """How often the branch has been pushed to."""
        return self.git("reflog", "trunk").count(": push")


def agent(script, name="build", **fields):
    return {"name": name, "agent": "scripted", "prompt": script, **fields}


def repair(script, **fields):
    """The failure's text follows the script, so the script has to end before it."""
    return {"agent": "scripted", "prompt": f"{script}\nexit", **fields}


MERGE = {"name": "land", "merge": True}
PULL_REQUEST = {"pull_request": True}


def scripted(script, **fields):
    """The plan's agents, for a test in which the prompt is no script. It is in $prompt."""
    return {"scripted": {"command": ["sh", "-c", f"prompt=$(cat)\n{script}"], **fields}}


def plan(repo, *stages, jobs=None, settings=None, job=None, **fields):
    """One job named `fix` with these stages, or else `jobs`. `settings` are the repository's."""
    agents = {"scripted": SCRIPTED} | fields.pop("agents", {})
    repos = {"app": {"url": repo.url, **(settings or {})}} | fields.pop("repos", {})
    jobs = jobs or {"fix": {"stages": list(stages), **(job or {})}}
    return {"version": 1, "name": "test", "repos": repos, "agents": agents, "jobs": jobs, **fields}


def writer(name, before="", **fields):
    """A job that adds one file."""
    return {"stages": [agent(f"{before}\necho {name} > {name}"), MERGE], **fields}


def saved(folder, content, name="plan.yaml"):
    (folder / name).write_text(yaml.safe_dump(content, sort_keys=False))
    return name


def note(label):
    """Shell that leaves a line in the test's own log."""
    return f'echo {label} >> "$PROBE/shell.log"'


def gate(name):
    """Shell that waits until the test opens a gate."""
    return f'until [ -e "$PROBE/gate-{name}" ]; do sleep 0.02; done'


def notes():
    path = Path(os.environ["PROBE"], "shell.log")
    return path.read_text().split() if path.exists() else []


def processes_of(folder):
    """The live commands and supervisors of every home in a folder."""
    found = []
    for each in psutil.process_iter(["cmdline", "environ", "status"]):
        mentions = [*(each.info["cmdline"] or [])[-1:], (each.info["environ"] or {}).get("TURNKEEPER_SPOOL", "")]
        if each.info["status"] != "zombie" and any(f"{folder}/" in text and "/spools/" in text for text in mentions):
            found.append(each)
    return found


def workspaces_of(home):
    return sorted(Path(home, "workspaces").glob("*"))

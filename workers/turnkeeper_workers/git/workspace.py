"""A job's work tree, with a git directory of its own.

An agent may leave anything in that directory, and git runs what it finds there. So for a job with a sandbox, every git
command here runs in one too, and nothing is written to the workspace from outside once it is built.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from turnkeeper import spool
from turnkeeper.plans.orders import Target
from turnkeeper.plans.states import Snapshot
from turnkeeper_workers.command.sandbox import Sandbox
from turnkeeper_workers.git import checkout
from turnkeeper_workers.git.mirror import Mirror
from turnkeeper_workers.git.program import Git
from turnkeeper_workers.host import Host


class Workspace:
    def __init__(self, host: Host, job_id: str, name: str, mirror: Mirror, sandboxed: bool) -> None:
        self.root = host.workspaces / job_id
        self.folder = self.root / "repos" / name
        self.cache = self.root / "cache"
        self.refs = f"refs/turnkeeper/{job_id}/"
        self._host, self._mirror, self._sandboxed = host, mirror, sandboxed
        self._own, self._index = self.root / "own", self.root / "index"

    @classmethod
    def found(cls, host: Host, job_id: str, locks: Sequence[int] = ()) -> Workspace | None:
        """The job's workspace on this host, if one was built to the end."""
        if (about := spool.take(host.workspaces / job_id / "about.json")) is None:
            return None
        return cls(host, job_id, about["name"], Mirror(host, about["url"], locks), about["sandboxed"])

    @staticmethod
    def borrows(host: Host, job_id: str, mirror: Mirror) -> bool:
        listed = host.workspaces / job_id / "borrowed"
        return not listed.exists() or str(mirror.folder) in listed.read_text().splitlines()

    @property
    def build(self) -> int | None:
        about: dict[str, Any] = spool.take(self.root / "about.json") or {}
        return about.get("build") if self.folder.exists() else None

    def verdict_of(self, run_id: str) -> Path:
        """Where a registered agent's tools put its verdict."""
        return self._own / f"verdict-{run_id}"

    def sandbox(self, *, network: bool, read_only: bool = False) -> Sandbox | None:
        if not self._sandboxed:
            return None
        borrowed = (self.root / "borrowed").read_text().splitlines()
        writable = [self.cache, *[self.folder] * (not read_only)]
        sandbox = Sandbox(home=str(self._host.home), readable=borrowed, writable=[], network=network)
        return sandbox.widened(readable=[self.folder.parent], writable=writable)

    @cached_property
    def git(self) -> Git:
        sandbox = self.sandbox(network=False)
        confined = sandbox and sandbox.widened(writable=[self._index])
        return Git(
            self.folder,
            # Without the ceiling, a workspace that has lost its .git would pass for the repository around the home.
            {**self._mirror.git.env, "GIT_CEILING_DIRECTORIES": str(self.folder.parent)},
            wrap=lambda argv: confined.wrap(argv, self.folder) if confined else argv,
            # A sandbox has no use for a descriptor of a file outside it.
            locks=() if confined else self._mirror.git.locks,
        )

    def create(self, branch: str, at: Snapshot, siblings: Mapping[str, tuple[Mirror, str]]) -> Git:
        """Returns git outside any sandbox, for what is left to do before `finish`."""
        self.remove()
        for folder in (self.cache, self._own, self._index):
            folder.mkdir(parents=True)
        mirrors = [self._mirror, *(mirror for mirror, _ in siblings.values())]
        (self.root / "borrowed").write_text("\n".join(str(mirror.folder) for mirror in mirrors))
        for name, (mirror, commit) in siblings.items():
            checkout.create(self.folder.parent / name, mirror, branch, mirror.snapshot_of(commit))
        return checkout.create(self.folder, self._mirror, branch, at)

    def finish(self, build: int) -> None:
        about = {"build": build, "name": self.folder.name, "url": self._mirror.url, "sandboxed": self._sandboxed}
        spool.put(self.root / "about.json", about)

    def remove(self) -> None:
        (self.root / "about.json").unlink(missing_ok=True)
        checkout.remove(self.root)

    def head(self) -> str:
        return self.git("rev-parse", "--verify", "HEAD^{commit}")

    def snapshot(self, last: Snapshot | None = None) -> Snapshot:
        """The files as they are. It goes by an index of its own, in which no agent has marked anything as unchanged."""
        head, committed = self.git("rev-parse", "HEAD^{commit}", "HEAD^{tree}").split()
        tree = self._stage_all(head)("write-tree")
        if last and (last.head, last.tree) == (head, tree):
            return last
        commit = head if tree == committed else self._commit(tree, [head], "Uncommitted files")
        return Snapshot(head=head, commit=commit, tree=tree)

    def keep(self, commit: str) -> str:
        """Copy a commit to the mirror. Its ref is named for it, so none is ever rewritten."""
        ref = self.refs + commit[:12]
        self._mirror.take(self.folder, commit, ref, shlex.join(self.git.wrap(["git", "upload-pack"])))
        return ref

    def rescue(self) -> None:
        """Keep whatever is here, before a workspace that is no longer the job's goes."""
        self.keep(self.snapshot().commit)

    def added(self, before: str, after: str) -> dict[str, str]:
        """The new files, each with its blob."""
        items = self.git.items("diff-tree", "-r", "-z", "--no-renames", "--diff-filter=A", before, after)
        return {path: entry.split()[3] for entry, path in zip(items[::2], items[1::2], strict=True)}

    def commit_leftovers(self, message: str, litter: Mapping[str, str]) -> None:
        """Commit what is dirty, but for files that are still as an earlier command made them. It concludes a merge."""
        head, committed = self.git("rev-parse", "HEAD^{commit}", "HEAD^{tree}").split()
        git = self._stage_all(head)
        tree = git("write-tree")
        if litter and (unwanted := [path for path, blob in self.added(head, tree).items() if litter.get(path) == blob]):
            git("update-index", "--force-remove", "-z", "--stdin", input="\0".join(unwanted) + "\0")
            tree = git("write-tree")
        merging = self.git("rev-parse", "--quiet", "--verify", "MERGE_HEAD", ok=(0, 1)).split()
        if merging or tree != committed:
            self.git("reset", "--quiet", "--mixed", self._commit(tree, [head, *merging], message))

    def unresolved(self) -> list[str]:
        """The files of a conflict that still have its markers."""
        files = sorted(set(self.git.items("diff", "--name-only", "--diff-filter=U", "-z")))
        return self.marked(files)

    def marked(self, files: list[str]) -> list[str]:
        search = ("--literal-pathspecs", "grep", "-lzE", "^(<<<<<<<|>>>>>>>) ", "--", *files)
        return sorted(set(self.git.items(*search, ok=(0, 1)))) if files else []

    def move_to(self, at: Snapshot) -> None:
        """Whatever is dirty must have been kept."""
        checkout.move(self.git, at)
        if (self.folder / ".gitmodules").exists():
            checkout.update_submodules(self.git, self._mirror, ok=range(256))

    def show_as_origin(self, target: Target, commit: str) -> None:
        self.git("update-ref", f"refs/remotes/origin/{target if target.is_branch else 'integration'}", commit)

    def begin_merge(self, theirs: str) -> None:
        if not self.git.says("rev-parse", "--quiet", "--verify", "MERGE_HEAD"):
            self.git("merge", "--no-ff", "--no-commit", "--no-verify-signatures", theirs, ok=(0, 1))

    def ignore(self, paths: Sequence[str]) -> None:
        patterns = "".join("/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) + "\n" for path in paths if "\n" not in path)
        if patterns:
            self.git.execute(["/bin/sh", "-c", "cat >> .git/info/exclude"], patterns)

    def ignore_all_but(self, saved: Snapshot) -> None:
        """Ignore the untracked files that a snapshot does not have."""
        git = self.git.with_env(GIT_INDEX_FILE=str(self._index / "index"))
        git("read-tree", "--reset", saved.commit)
        self.ignore(
            git.items("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
        )

    def unlock(self) -> None:
        """After a process was killed, perhaps in the middle of a git command."""
        self.git.execute(["find", ".git", "-name", "*.lock", "-type", "f", "-delete"])

    def has_own_work(self, submodule: str, *, moved: bool) -> bool:
        """Whether a repository inside this one is dirty, or is at a new commit that its remotes do not have."""
        if not (self.folder / submodule / ".git").exists():
            return False
        unpushed = ("rev-list", "-n1", "HEAD", "--not", "--remotes")
        return bool(
            self.git("-C", submodule, "status", "--porcelain") or (moved and self.git("-C", submodule, *unpushed))
        )

    def _stage_all(self, head: str) -> Git:
        (self._index / "index.lock").unlink(missing_ok=True)
        git = self.git.with_env(GIT_INDEX_FILE=str(self._index / "index"))
        git("read-tree", "--reset", head)
        git("add", "--all", "--ignore-errors", ok=(0, 1))
        return git

    def _commit(self, tree: str, parents: list[str], message: str) -> str:
        words = [word for parent in parents for word in ("-p", parent)]
        return self.git(*self._mirror.identity_options, "commit-tree", *words, tree, input=message)

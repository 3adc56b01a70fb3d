"""A job's work tree, with a git directory of its own.

An agent may leave anything in that directory, and git runs what it finds there. So for a job with a sandbox, every git
command here runs in one too, and nothing is written to the workspace from outside once it is built.
"""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from turnkeeper import spool
from turnkeeper.plans.orders import Target
from turnkeeper.plans.states import Snapshot
from turnkeeper_workers.coding.command.sandbox import Sandbox
from turnkeeper_workers.coding.git import checkout, config_files, hooks, uncommittable
from turnkeeper_workers.coding.git.mirror import Mirror
from turnkeeper_workers.coding.git.program import Git
from turnkeeper_workers.coding.host import Host

_LISTED = ("--pathspec-from-file=-", "--pathspec-file-nul")
_IGNORED_BY_NAME = 500


class Change(NamedTuple):
    blob: str
    is_new: bool


class Workspace:
    def __init__(self, host: Host, job_id: str, name: str, mirror: Mirror, sandboxed: bool) -> None:
        self.root = host.workspaces / job_id
        self.folder = self.root / "repos" / name
        self.cache = self.root / "cache"
        self.refs = f"refs/turnkeeper/{job_id}/"
        self._host, self._mirror, self._sandboxed = host, mirror, sandboxed
        self._own, self._index = self.root / "own", self.root / "index"
        self._controls = self._index / "controls"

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
            {**self._mirror.env, "GIT_CEILING_DIRECTORIES": str(self.folder.parent)},
            wrap=lambda argv: confined.wrap(argv, self.folder) if confined else argv,
            locks=self._mirror.locks,
        )

    def with_hooks(self, withheld: Collection[str], env: Mapping[str, str], *, network: bool) -> Git:
        """Hooks are the repository's code, and get what a stage's command would."""
        git = replace(self.git, hooks=True, env=self._host.environment(withheld))
        git = git.with_env(GIT_CEILING_DIRECTORIES=str(self.folder.parent), GIT_LFS_SKIP_PUSH="1")
        if (sandbox := self.sandbox(network=network)) is None:
            return git.with_env(**env)
        inside = {**env, "TMPDIR": str(self.cache)}
        return replace(git, wrap=lambda argv: sandbox.wrap(argv, self.folder, inside))

    def create(self, branch: str, at: Snapshot, siblings: Mapping[str, tuple[Mirror, str]]) -> Git:
        """Returns git outside any sandbox, for what is left to do before `finish`."""
        self.remove()
        for folder in (self.cache, self._own, self._index):
            folder.mkdir(parents=True)
        mirrors = [self._mirror, *(mirror for mirror, _ in siblings.values())]
        (self.root / "borrowed").write_text("\n".join(str(mirror.folder) for mirror in mirrors))
        self.folder.parent.mkdir()
        if sandbox := self.sandbox(network=False, read_only=True):
            sandbox.prove(self.folder.parent, self._host.environment())

        def check_out(folder: Path, mirror: Mirror, at: Snapshot) -> Git:
            confined = sandbox and sandbox.model_copy(update={"writable": [str(folder)]})
            return checkout.create(
                folder, mirror, branch, at, partial(confined.wrap, folder=folder) if confined else list
            )

        for name, (mirror, commit) in siblings.items():
            check_out(self.folder.parent / name, mirror, mirror.snapshot_of(commit))
        return check_out(self.folder, self._mirror, at)

    def finish(self, build: int, ignored: Sequence[str]) -> None:
        config_files.ignore(self.git, ignored)
        config_files.keep(self.git, self._controls)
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
        commit = head if tree == committed else self._commit(tree, head)
        return Snapshot(head=head, commit=commit, tree=tree)

    def ref_of(self, commit: str) -> str:
        """A ref is named for its commit, so none is ever rewritten."""
        return self.refs + commit[:12]

    def keep(self, commit: str) -> str:
        """Copy a commit to the mirror."""
        ref = self.ref_of(commit)
        self._mirror.take(self.folder, commit, ref, shlex.join(self.git.wrap(["git", "upload-pack"])))
        return ref

    def rescue(self) -> list[str]:
        """The commits that hold whatever is here and not in the mirror, for a workspace that is about to go."""
        now = self.snapshot()
        is_known = self._mirror.has(now.head) and self._mirror.git.says("cat-file", "-e", now.tree)
        return [now.commit] * (not is_known) + uncommittable.side_tips(self.git, now.commit)

    def reclaim(self, head: str, *, killed: bool) -> None:
        """After a process has ended in it."""
        if killed:
            config_files.unlock(self.git)
        config_files.restore(self.git, self._controls, head)

    def dirty(self, head: str, tree: str) -> dict[str, Change]:
        items = self.git.items("diff-tree", "-r", "-z", "--no-renames", head, tree)
        entries = zip((item.split() for item in items[::2]), items[1::2], strict=True)
        return {path: Change(entry[3], is_new=entry[4] == "A") for entry, path in entries}

    def commit_leftovers(self, hooked: Git, message: str, litter: Mapping[str, str]) -> str | None:
        """Commit what is dirty, but for files that are still as an earlier command left them. It concludes a merge.

        If a hook refuses, this returns its words.
        """
        head, committed = self.git("rev-parse", "HEAD^{commit}", "HEAD^{tree}").split()
        git = self._stage_all(head)
        staged = self.git.items("diff", "--cached", "--name-only", "--no-renames", "--diff-filter=A", "-z")
        if forced := [path for path in staged if (self.folder / path).is_file()]:
            git("update-index", "--add", "-z", "--stdin", input="\0".join(forced) + "\0")
        tree = git("write-tree")
        if litter and (
            unwanted := [path for path, it in self.dirty(head, tree).items() if litter.get(path) == it.blob]
        ):
            git("--literal-pathspecs", "reset", "--quiet", head, *_LISTED, input="\0".join(unwanted))
            tree = git("write-tree")
        if tree == committed and not self.git.says("rev-parse", "--quiet", "--verify", "MERGE_HEAD"):
            return None
        self.git("read-tree", "--reset", tree)
        return hooks.commit(hooked, message)

    def undo(self, paths: Sequence[str]) -> None:
        self.git("--literal-pathspecs", "checkout", "--quiet", "--force", "HEAD", *_LISTED, input="\0".join(paths))

    def unsaved(self) -> list[str]:
        """What the last snapshot had to leave out."""
        return self._stage_all("HEAD").items("ls-files", "-z", "--others", "--exclude-standard")

    def changed_beside(self, name: str, commit: str) -> list[str]:
        """The tracked files of another repository that differ from its commit. In a sandbox, none can."""
        beside = replace(self.git, folder=self.folder.parent / name)
        return [] if self._sandboxed else beside.items("diff", "--name-only", "--no-renames", "-z", commit, "--")

    def move_to(self, at: Snapshot) -> None:
        """Whatever is dirty must have been kept."""
        for replay in ("rebase", "am", "cherry-pick") if uncommittable.unfinished(self.git) else ():
            self.git.says(replay, "--quit")
        checkout.move(self.git, at)
        if (self.folder / ".gitmodules").exists():
            checkout.update_submodules(self.git, self._mirror, ok=range(256))

    def show_as_origin(self, target: Target, commit: str) -> None:
        self.git("update-ref", f"refs/remotes/origin/{target if target.is_branch else 'integration'}", commit)

    def begin_merge(self, theirs: str) -> None:
        if not self.git.says("rev-parse", "--quiet", "--verify", "MERGE_HEAD"):
            self.git("merge", "--no-ff", "--no-commit", "--no-verify-signatures", theirs, ok=(0, 1))

    def accept_set_up(self, saved: Snapshot) -> None:
        """Ignore the files that set-up has made, and keep whatever of its hooks and settings are still there."""
        git = self.git.with_env(GIT_INDEX_FILE=str(self._index / "index"))
        git("read-tree", "--reset", saved.commit)
        untracked = ("ls-files", "-z", "--others", "--exclude-standard")
        # By name where that is cheap, so that a file which an agent adds beside them is not ignored too.
        made = git.items(*untracked)
        config_files.ignore(git, made if len(made) <= _IGNORED_BY_NAME else git.items(*untracked, "--directory"))
        config_files.keep(git, self._controls)

    def _stage_all(self, head: str) -> Git:
        (self._index / "index.lock").unlink(missing_ok=True)
        git = self.git.with_env(GIT_INDEX_FILE=str(self._index / "index"))
        git("read-tree", "--reset", head)
        git("add", "--all", "--ignore-errors", ok=(0, 1))
        return git

    def _commit(self, tree: str, parent: str) -> str:
        return self.git(*self._mirror.own.options, "commit-tree", "-p", parent, tree, input="Uncommitted files")

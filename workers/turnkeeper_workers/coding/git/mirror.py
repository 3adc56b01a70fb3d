"""A host's bare copy of a repository. No agent can write to it, so all that has to be trusted is worked out here."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from turnkeeper import spool
from turnkeeper.encoding import digest
from turnkeeper.plans import addresses
from turnkeeper.plans.orders import Target
from turnkeeper.plans.schema import Committer, Forge
from turnkeeper.plans.states import Snapshot
from turnkeeper_workers.coding.git import attributes, lfs, locking
from turnkeeper_workers.coding.git.own_setup import OwnSetup
from turnkeeper_workers.coding.git.program import Git, GitError, RemoteError
from turnkeeper_workers.coding.host import Host

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow")
_PUSH = ("push", "--porcelain", "--no-verify", "--no-follow-tags", "--no-signed", "--no-recurse-submodules")
_REFS_A_PUSH = 500
_HELPER = """!f() { [ "$1" != get ] || printf 'username=x-access-token\\npassword=%s\\n' "$TURNKEEPER_TOKEN"; }; f"""


class NoSuchRef(GitError):
    pass


class Conflict(NamedTuple):
    files: list[str]


class Mirror:
    def __init__(
        self,
        host: Host,
        url: str,
        locks: Sequence[int] = (),
        forge: Forge | None = None,
        committer: Committer | None = None,
    ) -> None:
        self.url, self.locks = url, locks
        self.folder = host.home / "mirrors" / f"{addresses.key(url)}.git"
        self.env = host.environment() | (committer.variables if committer else {})
        """For a workspace's git too."""
        self._host, self._forge = host, forge
        self._lock = host.home / "locks" / self.folder.name

    @cached_property
    def git(self) -> Git:
        git = self._logged_in(Git(self.folder, self.env, ["--git-dir", str(self.folder)], locks=self.locks))
        if not self.folder.exists():
            with locking.holding(self._lock):
                if not self.folder.exists():
                    self._create(replace(git, folder=self.folder.parent, options=git.options[2:]))
        return git

    @cached_property
    def own(self) -> OwnSetup:
        return OwnSetup(self.url, self.git.folder, self.env)

    def _create(self, git: Git) -> None:
        self.folder.parent.mkdir(exist_ok=True)
        shutil.rmtree(draft := self.folder.with_suffix(".new"), ignore_errors=True)
        is_sha256 = git("ls-remote", self.url, "HEAD", "refs/heads/*").find("\t") == 64
        git("init", "--quiet", "--bare", "--template=", f"--object-format={'sha256' if is_sha256 else 'sha1'}", draft)
        draft.rename(self.folder)

    def _logged_in(self, git: Git) -> Git:
        """Over HTTPS the forge's token serves git too. Its variables are noted for pruning, which has no plan."""
        noted, url = self.folder.with_suffix(".login"), urlsplit(self.url)
        if self._forge and spool.take(noted) != self._forge.variables:
            noted.parent.mkdir(parents=True, exist_ok=True)
            spool.put(noted, self._forge.variables)
        if not (url.scheme.startswith("http") and (token := self._host.token(spool.take(noted) or ()))):
            return git
        # The empty value drops the host's own helpers, which would store the token.
        helper = f"credential.{url.scheme}://{url.netloc}.helper="
        logged_in = replace(git, options=[*git.options, "-c", helper, "-c", helper + _HELPER])
        return logged_in.with_env(TURNKEEPER_TOKEN=token)

    def branch(self, name: str | None) -> Target:
        """None is the one that the repository's HEAD names."""
        if name:
            return Target(url=self.url, ref=f"refs/heads/{name}")
        words = self.git("ls-remote", "--symref", self.url, "HEAD").split()
        if words[:1] != ["ref:"]:
            raise NoSuchRef(f"{self.url} has no commit, or its HEAD is on no branch. Commit, or name one with `into`")
        return Target(url=self.url, ref=words[1])

    def fetch(self, source: Target, *, is_trusted: bool = True) -> str:
        """The commit that a remote's ref is at."""
        # What is fetched of a run's refs stays among them, and so goes when the run is pruned.
        folder = "refs/seen" if source.is_branch else source.ref.rpartition("/")[0] + "/seen"
        git, local = self.git, f"{folder}/{digest(ascii(source))}"
        tags = ["+refs/tags/*:refs/tags/*"] * (source.url == self.url and source.is_branch)
        with locking.holding(self._lock) as lock:
            for stale in (f"{local}.lock", "shallow.lock"):
                (self.folder / stale).unlink(missing_ok=True)
            try:
                replace(git, locks=[lock, *git.locks])(*_FETCH, "--prune", source.url, f"+{source.ref}:{local}", *tags)
            except RemoteError as error:
                if "couldn't find remote ref" in str(error):
                    raise NoSuchRef(f'{source.url} has no branch "{source}". Create it, or correct `into`') from None
                raise
            tip = git("rev-parse", local)
            if tags and is_trusted:  # Git LFS reads .lfsconfig from HEAD, and that must be no agent's.
                draft = self.folder / "HEAD.new"
                draft.write_text(f"{tip}\n")
                draft.replace(self.folder / "HEAD")
        lfs.download(git, source.url, tip)
        return tip

    def tip(self, source: Target) -> str | None:
        """The same, for a ref that need not exist."""
        try:
            return self.fetch(source, is_trusted=False)
        except NoSuchRef:
            return None

    def take(self, folder: Path, commit: str, ref: str, upload_pack: str) -> None:
        """Copy a commit out of a workspace."""
        git = replace(self.git, options=[*self.git.options, "-c", "protocol.version=2"])
        (self.folder / f"{ref}.lock").unlink(missing_ok=True)
        lfs.take(self.folder, folder)
        git(*_FETCH, f"--upload-pack={upload_pack}", folder, f"+{commit}:{ref}")

    def push(self, commit: str, target: Target, *, old: str | None = None) -> None:
        """With `old`, it is a compare-and-swap, in which an empty text stands for a ref that does not exist."""
        words = [] if old is None else [f"--force-with-lease={target.ref}:{old}"]
        lfs.upload(self.git, target.url, commit)
        self.git(*_PUSH, *words, *_receiving(target.url, target.is_branch), target.url, f"{commit}:{target.ref}")

    def rehearse_a_push(self, commit: str, target: Target) -> None:
        """It changes nothing, and fails if the server gives no right to write."""
        self.git(*_PUSH, "--dry-run", target.url, f"{commit}:{target.ref}")

    def delete_from(self, remote: str, patterns: list[str]) -> None:
        refs = self.git("ls-remote", "--refs", remote, *patterns).split()[1::2]
        for start in range(0, len(refs), _REFS_A_PUSH):
            self.git(*_PUSH, *_receiving(remote, False), "--delete", remote, *refs[start:][:_REFS_A_PUSH])

    def forget(self, *prefixes: str, contained_in: str | None = None) -> None:
        only = [f"--merged={contained_in}"] if contained_in else []
        deletions = self.git("for-each-ref", "--format=delete %(refname)", *only, *prefixes)
        if deletions:
            self.git("update-ref", "--stdin", input=deletions + "\n", ok=range(256))

    def has(self, commit: str) -> bool:
        return self.git.says("cat-file", "-e", f"{commit}^{{commit}}")

    def contains(self, tip: str, commit: str) -> bool:
        return tip == commit or self.git.says("merge-base", "--is-ancestor", commit, tip)

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def snapshot_of(self, commit: str) -> Snapshot:
        return Snapshot(head=commit, commit=commit, tree=self.tree(commit))

    def combine(self, old: str, head: str, message: str) -> str | Conflict:
        """A commit that contains both: one of them where possible, or else a merge."""
        if self.contains(old, head):
            return old
        if self.contains(head, old):
            return head
        as_theirs = replace(self.git, options=[*self.git.options, *self.own.options])
        with attributes.in_force(as_theirs, old, self.own.attributes) as git:
            merge = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z")
            status, output = git.run(*merge, old, head, ok=(0, 1))
        tree, *files = os.fsdecode(output).split("\0")[:-1]
        if status:
            return Conflict(files)
        return as_theirs("commit-tree", *self.own.signing, "-p", old, "-p", head, tree, input=message)

    def changed(self, *revisions: str) -> list[str]:
        return self.git.items("diff", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", *revisions, "--")

    def files(self, tree: str) -> dict[str, str]:
        """Each path's mode, type and object."""
        return {
            path: entry for entry, _, path in (item.partition("\t") for item in self.git.items("ls-tree", "-rz", tree))
        }

    def content(self, tree: str, path: str) -> bytes | None:
        status, output = self.git.run("cat-file", "blob", f"{tree}:{path}", ok=range(256))
        return None if status else output

    def behind_links(self, tree: str, path: str) -> str | None:
        """The blob or tree that a path leads to, if it stays inside."""
        found = self.git("cat-file", "--batch-check", "--follow-symlinks", input=f"{tree}:{path}\n").split()
        return found[0] if found[1:2] in (["blob"], ["tree"]) else None

    def sha256(self, tree: str, path: str) -> str | None:
        return None if (content := self.content(tree, path)) is None else hashlib.sha256(content).hexdigest()


def _receiving(url: str, is_a_branch: bool) -> list[str]:
    """On this machine, a branch that is checked out moves with its files, and our own refs are no business of hooks."""
    setting = "receive.denyCurrentBranch=updateInstead" if is_a_branch else "core.hooksPath=/dev/null"
    return [f"--receive-pack=git -c {setting} -c receive.autogc=false receive-pack"] * bool(addresses.folder_of(url))

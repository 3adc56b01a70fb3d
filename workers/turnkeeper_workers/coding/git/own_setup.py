"""What a person has set up in their own repository, outside its commits. A job works under the same rules."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from turnkeeper.plans import addresses
from turnkeeper_workers.coding.git.program import Git

_INHERITED = (
    r"^((user|author|committer|gpg|filter)\..*|merge\..*\.(driver|recursive)|merge\.renormalize|commit\.gpgsign"
    r"|i18n\.commitencoding|core\.(autocrlf|eol|safecrlf|whitespace|attributesfile|hookspath))$"
)
_NOBODY = {"user.name": "Turnkeeper", "user.email": "turnkeeper@localhost"}
_GATES = ("pre-commit", "prepare-commit-msg", "commit-msg", "pre-push")


class OwnSetup:
    """For a repository on a server, that is only the host's global settings."""

    def __init__(self, url: str, mirror: Path, env: Mapping[str, str]) -> None:
        folder = addresses.folder_of(url)
        self._is_here = bool(folder and folder.is_dir())
        where = [] if self._is_here else ["--git-dir", str(mirror)]
        self._git = Git(folder if folder and self._is_here else mirror, env, where, hooks=True)

    @cached_property
    def settings(self) -> dict[str, str]:
        found = (
            item.partition("\n") for item in self._git.items("config", "-z", "--get-regexp", _INHERITED, ok=range(256))
        )
        given = {name: value if has_value else "true" for name, has_value, value in found}
        if given.get("core.hookspath", "").startswith("../"):
            given["core.hookspath"] = str(self._paths[0])
        return given | {name: nobody for name, nobody in _NOBODY.items() if not given.get(name)}

    @property
    def options(self) -> list[str]:
        return [
            word
            for name, value in self.settings.items()
            if name != "core.hookspath"
            for word in ("-c", f"{name}={value}")
        ]

    @property
    def signing(self) -> list[str]:
        """For `commit-tree`, which does not read the setting."""
        return ["-S"] * (self.settings.get("commit.gpgsign", "no").lower() not in ("false", "no", "off", "0", ""))

    @property
    def attributes(self) -> str:
        path = self._paths[1] / "attributes" if self._is_here else None
        return path.read_text(errors="surrogateescape") + "\n" if path and path.is_file() else ""

    @property
    def hooks_digest(self) -> str:
        gates = [self._hooks / name for name in _GATES] if self._hooks else []
        return hashlib.sha256(b"\0".join(path.read_bytes() for path in gates if path.is_file())).hexdigest()

    def copy_hooks(self, workspace: Path) -> list[str]:
        """Returns what it has put among the work tree's files. A folder that the commit has is left as it is."""
        target = workspace / self.settings.get("core.hookspath", ".git/hooks")
        source = self._hooks
        is_inside = target.resolve().is_relative_to(workspace) and "~" not in target.parts
        if not (source and any((source / name).is_file() for name in _GATES) and is_inside) or target.exists():
            return []
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns("*.sample"))
        for link in target.iterdir():
            # A relative link leads to the workspace's own file, unless the commit has no such file.
            if not link.exists() and (source / link.name).exists():
                link.unlink()
                link.symlink_to((source / link.name).resolve())
        return [] if target.is_relative_to(workspace / ".git") else [str(target.relative_to(workspace))]

    @cached_property
    def _paths(self) -> list[Path]:
        found = self._git("rev-parse", "--path-format=absolute", "--git-path", "hooks", "--git-path", "info")
        return [*map(Path, found.splitlines())]

    @cached_property
    def _hooks(self) -> Path | None:
        """For a repository on a server, those that a clone would get."""
        if self._is_here:
            return self._paths[0]
        folder = self._git("config", "--type=path", "init.templateDir", ok=range(256))
        return Path(folder, "hooks") if folder else None

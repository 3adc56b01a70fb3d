"""A commit's .gitattributes files, which git does not read in a bare repository."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from turnkeeper_workers.coding.git.program import Git


def files(git: Git, commit: str) -> dict[str, str]:
    found = git.items("grep", "-alz", "-e", ".", commit, "--", ":(glob)**/.gitattributes", ok=(0, 1))
    return {name.partition(":")[2]: git("cat-file", "blob", name) for name in found}


def filters(git: Git, commit: str) -> set[str]:
    """The names of those that it gives to any path."""
    lines = (line for text in files(git, commit).values() for line in text.splitlines() if line.lstrip()[:1] != "#")
    return {name for line in lines for name in re.findall(r"\sfilter=(\S+)", line)}


@contextmanager
def in_force(git: Git, commit: str, more: str) -> Iterator[Git]:
    """Git in a work tree that has only those files. `more` is added to the one at the top."""
    texts = files(git, commit)
    texts[".gitattributes"] = f"{texts.get('.gitattributes', '')}\n{more}"
    with tempfile.TemporaryDirectory() as top:
        for name, text in texts.items():
            if ".." not in Path(name).parts and not name.startswith("/"):
                Path(top, name).parent.mkdir(parents=True, exist_ok=True)
                Path(top, name).write_text(text, errors="surrogateescape")
        yield replace(git, folder=Path(top), options=[*git.options, "--work-tree", top])

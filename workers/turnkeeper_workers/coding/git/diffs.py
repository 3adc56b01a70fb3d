"""A diff for people to read. It names every file, whatever it has to leave out."""

from __future__ import annotations

import re

from turnkeeper.redaction import MASK, redact
from turnkeeper_workers.coding.git.program import Git

FOR_A_MODEL, FOR_A_PERSON = 200_000, 4_000_000
"""In characters."""
_PLAIN = ("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/", "--submodule=short")
_WHOLE = ("--find-renames", "--ignore-submodules=none", "--no-relative")
_KEY = re.compile(r"(?s)(?<=PRIVATE KEY-----\n)(?:[-+ ][A-Za-z0-9+/=]+\r?\n)+")


def between(git: Git, span: str, room: int, *paths: str) -> str:
    """If there is no room for all, the longest files are left out."""
    words = ("-c", "core.quotePath=false", "-c", "diff.suppressBlankEmpty=false", "diff", *_PLAIN, *_WHOLE)
    text = git.run(*words, span, "--", *paths)[1].decode(errors="backslashreplace")
    files = re.split(r"(?m)^(?=diff --git )", text)[1:]
    for at in sorted(range(len(files)), key=lambda at: len(files[at])):
        if (room := room - len(files[at])) < 0 and (hunks := re.search(r"(?m)^@@ ", files[at])):
            lines = files[at].count("\n", hunks.start())
            files[at] = f"{files[at][: hunks.start()]}[{lines} lines are left out. See them with: git diff {span}]\n"
    return "".join(files).removesuffix("\n")


def without_secrets(diff: str) -> str:
    """It masks values and drops no line, since what a person approves must not hide behind a secret's name."""
    return redact(_KEY.sub(lambda key: re.sub(r"(?m)^([-+ ]).*", rf"\1{MASK}", key[0]), diff))

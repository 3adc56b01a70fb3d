"""Splits git's diff into files and numbered lines."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_HUNK = re.compile(r"@@ -(\d{1,12})(?:,\d+)? \+(\d{1,12})")
_HEADERS = ("index ", "--- ", "+++ ")


class Line(NamedTuple):
    kind: str
    text: str
    old: int | None = None
    new: int | None = None


@dataclass
class File:
    path: str
    lines: list[Line] = field(default_factory=list)

    shown: range = range(0)
    """The places in it that are on the page."""

    @property
    def is_on_the_page(self) -> bool:
        return self.shown.stop > 0 and self.shown.start < max(len(self.lines), 1)

    @property
    def page_lines(self) -> list[Line]:
        return self.lines[max(self.shown.start, 0) : self.shown.stop]

    @property
    def is_cut(self) -> bool:
        return bool(self.lines) and self.lines[-1].kind == "cut"

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)


def files(diff: str) -> list[File]:
    found: list[File] = []
    old = new = 0
    in_a_hunk = False
    for text in diff.removesuffix("\n").split("\n") if diff else ():
        if text.startswith("diff --git ") or not found:
            # Unless the file was renamed, the two names are the same, whatever spaces they hold.
            names = text.removeprefix("diff --git ")
            found.append(File(_unquoted(names[: len(names) // 2]).removeprefix("a/")))
            in_a_hunk = False
        elif not in_a_hunk and text.startswith("rename to "):
            found[-1].path = _unquoted(text.removeprefix("rename to "))
        elif not in_a_hunk and text.startswith("rename from "):
            found[-1].lines.append(Line("hunk", f"renamed from {_unquoted(text.removeprefix('rename from '))}"))
        elif text.startswith("["):
            found[-1].lines.append(Line("cut", text))
        elif hunk := _HUNK.match(text):
            old, new, in_a_hunk = int(hunk[1]), int(hunk[2]), True
            found[-1].lines.append(Line("hunk", text))
        elif in_a_hunk and text.startswith(("+", "-", " ")):
            was, stays = text[0] != "+", text[0] != "-"
            kind = {"+": "added", "-": "removed", " ": "same"}[text[0]]
            found[-1].lines.append(Line(kind, text, old if was else None, new if stays else None))
            old, new = old + was, new + stays
        elif not text.startswith(_HEADERS):
            found[-1].lines.append(Line("hunk", text))
    return found


def _unquoted(name: str) -> str:
    """Git quotes an unusual name as C would, with its bytes in octal."""
    if not (len(name) > 1 and name[0] == name[-1] == '"'):
        return name
    raw = name[1:-1].encode(errors="replace").decode("unicode_escape", errors="replace")
    return raw.encode("latin-1", errors="replace").decode(errors="backslashreplace")

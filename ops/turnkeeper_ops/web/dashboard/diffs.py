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

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)


def files(diff: str) -> list[File]:
    found: list[File] = []
    old = new = 0
    in_a_hunk = False
    for text in diff.removesuffix("\n").split("\n"):
        if text.startswith("diff --git ") or not found:
            found.append(File(re.split(r' "?b/', text)[-1].removesuffix('"')))
            in_a_hunk = False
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

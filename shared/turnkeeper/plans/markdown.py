"""What users, models and commands have written, as Markdown in which it stays text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any


def text(value: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~])", r"\\\1", " ".join(str(value).split()))


def on_a_forge(value: object) -> str:
    """There it also mentions nobody and closes no issue. It keeps its lines."""
    return re.sub("([@#])", r"\1&#8203;", "\n".join(map(text, str(value).splitlines())))


def table(heads: Iterable[str], rows: Iterable[list[Any]], escape: Callable[[object], str] = text) -> list[str]:
    names = list(heads)
    cells = (" | ".join("" if cell is None else " ".join(escape(cell).split()) for cell in row) for row in rows)
    return ["", f"| {' | '.join(names)} |", "|---" * len(names) + "|", *(f"| {row} |" for row in cells)]


def block(content: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return ["", fence, content.rstrip(), fence]

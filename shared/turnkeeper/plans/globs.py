"""Patterns of paths in a repository. `*` and `?` stay within a name, `**` spans folders, and the rest is literal."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache

from turnkeeper.plans.fields import composed


def matches(patterns: Iterable[str], path: str) -> bool:
    """A pattern with no wildcard names a file, or a folder with all that is in it."""
    return any(_regex(pattern).fullmatch(composed(path) + "/") for pattern in patterns)


def overlap(left: Iterable[str], right: Sequence[str]) -> bool:
    """Whether some path could match both."""
    return any(_overlap(one, other) for one in left for other in right)


def _names(pattern: str) -> list[str]:
    names = [name for name in composed(pattern).split("/") if name not in ("", ".")]
    return [*names, "**"] if pattern.endswith("/") or not re.search("[*?]", pattern) else names


@lru_cache(4096)
def _regex(pattern: str) -> re.Pattern[str]:
    def of(name: str) -> str:
        literal = re.escape(re.sub(r"\*+", "*", name))
        return "(?:[^/]+/)*" if name == "**" else literal.replace(r"\*", "[^/]*").replace(r"\?", "[^/]") + "/"

    return re.compile("".join(map(of, _names(pattern))))


@lru_cache(65536)
def _overlap(one: str, other: str) -> bool:
    def names(pattern: str) -> list[str]:
        # Read as a folder, README.md would overlap with **/*.py.
        is_file = re.fullmatch(r"[^*?]*\w\.\w{2,}", pattern)
        return _names(pattern)[:-1] if is_file else _names(pattern)

    def same_name(left: str, right: str) -> bool:
        return _meet(left, right, "*", lambda a, b: a == b or "?" in (a, b))

    return matches([one], other) or matches([other], one) or _meet(names(one), names(other), "**", same_name)


def _meet(left: Sequence[str], right: Sequence[str], star: str, same: Callable[[str, str], bool]) -> bool:
    @cache
    def from_here(i: int, j: int) -> bool:
        if i == len(left) or j == len(right):
            return all(item == star for item in (*left[i:], *right[j:]))
        if star in (left[i], right[j]):
            return from_here(i + 1, j) or from_here(i, j + 1)
        return same(left[i], right[j]) and from_here(i + 1, j + 1)

    return from_here(0, 0)

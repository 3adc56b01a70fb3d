"""A target, a row of the report, and how figures are compared."""

from typing import NamedTuple

from contestants import TITLES


class Check(NamedTuple):
    target: str
    value: float | None
    met: bool | None
    """None if a figure that it needs was not measured."""


class Row(NamedTuple):
    title: str
    figures: str
    must: list[Check]
    goal: list[Check]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def under(target: str, value: float | None, limit: float) -> Check:
    return Check(target, value, None if value is None else value < limit)


def at_most(target: str, value: float | None, limit: float) -> Check:
    return Check(target, value, None if value is None else value <= limit)


def over(target: str, value: float | None, limit: float) -> Check:
    return Check(target, value, None if value is None else value > limit)


def ratio(ours: float | None, theirs: float | None) -> float | None:
    return ours / theirs if ours is not None and theirs else None


def to(medians: dict[str, float], peer: str, ours: str = "turnkeeper") -> float | None:
    return ratio(medians.get(ours), medians.get(peer))


def listed(medians: dict[str, float]) -> str:
    return ", ".join(f"{title} {number(medians[name])}" for name, title in TITLES.items() if name in medians)

"""Moves a branch, by compare-and-swap, from one recorded commit to another."""

from __future__ import annotations

from collections.abc import Iterator

from turnkeeper.plans import addresses
from turnkeeper.plans.orders import Target
from turnkeeper.plans.states import Landing
from turnkeeper_workers.coding.git import checkouts
from turnkeeper_workers.coding.git.mirror import Mirror
from turnkeeper_workers.coding.git.program import RemoteError
from turnkeeper_workers.engine.fleet import Want


class Refused(Exception):
    """The branch cannot move until a person has acted."""


def lock(target: Target) -> Want:
    folder = addresses.folder_of(target.url)
    return Want(f"merge:{addresses.key(str(folder or target.url))}:{target}")


def has_landed(mirror: Mirror, tip: str, landing: Landing) -> bool:
    return landing.recorded and mirror.contains(tip, landing.new)


def check(mirror: Mirror, target: Target, landing: Landing) -> None:
    def added() -> Iterator[str]:
        yield from mirror.changed("--diff-filter=A", landing.old, landing.new)

    if obstacle := checkouts.in_the_way(target.url, target.ref, added(), mirror.env):
        raise Refused(obstacle)


def land(mirror: Mirror, target: Target, landing: Landing) -> bool:
    """False means that the branch has moved meanwhile, and does not contain the commit."""
    assert landing.recorded
    try:
        mirror.push(landing.new, target, old=landing.old)
    except RemoteError as error:
        if (tip := mirror.fetch(target)) != landing.old:
            return mirror.contains(tip, landing.new)
        if "rejected]" in str(error):
            raise Refused(f"{target.url} refused to move {target} ({error}). Mend the cause") from None
        raise
    return True

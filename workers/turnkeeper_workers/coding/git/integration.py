"""Integration branches. They are refs under refs/turnkeeper/, so they clutter no list of branches."""

from __future__ import annotations

from turnkeeper.plans.orders import Target
from turnkeeper_workers.coding.git.mirror import Conflict, Mirror
from turnkeeper_workers.coding.git.program import RemoteError

_RACES = 10


def offer(mirror: Mirror, branch: Target, commit: str, message: str) -> str | Conflict:
    """Make the branch contain a commit, creating it there if need be. Returns where it is then."""
    for races_left in reversed(range(_RACES)):
        old = mirror.tip(branch)
        new = mirror.combine(old, commit, message) if old else commit
        if isinstance(new, Conflict) or new == old:
            return new
        try:
            mirror.push(new, branch, old=old or "")
        except RemoteError:
            if not races_left or mirror.tip(branch) == old:
                raise
        else:
            break
    return new

"""The plan behind `turnkeeper review`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from turnkeeper.plans import addresses
from turnkeeper.plans.schema import Preset

PROMPT = "Review this repository for bugs, security faults and lost data. Report only what you have evidence for."


def review(
    repos: Sequence[str],
    agent: str,
    command: str | None,
    *,
    fixes: int,
    check: str | None,
    merge: bool,
    details: dict[str, str | None],
) -> dict[str, Any]:
    """`details` are fields of the review's stage."""
    if command:
        agent, agents = "reviewer", {"reviewer": {"command": command}}
    else:
        agents = {agent: {"preset": agent}} if agent in get_args(Preset) else {}
    stages: list[dict[str, Any]] = [{"name": "review", "review": agent, "rework": fixes, **details}]
    if fixes:
        stages[0]["repair"] = {"agent": agent, "model": details.get("model"), "effort": details.get("effort")}
    stages += [{"name": "check", "run": check}] * bool(check) + [{"name": "merge", "merge": True}] * merge
    named: dict[str, str] = {}
    for url in dict.fromkeys(addresses.resolve(each, Path.cwd()) for each in repos):
        name = re.sub(r"^\W+", "", addresses.key(url).rpartition("-")[0]) or "repo"
        while name in named:
            name = f"{name}-{len(named) + 1}"
        named[name] = url
    return {
        "version": 1,
        "name": "review",
        "repos": named,
        "agents": agents,
        # Unlike a stage's count, this holds across `retry`.
        "budget": {"attempts": len(named) * (2 * fixes + 1)},
        "jobs": {name: {"repo": name, "stages": stages} for name in named},
    }

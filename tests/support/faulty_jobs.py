"""A source for a worker that kills itself. FAULT is `before:` or `after:`, a boundary, and which crossing of it."""

import os

from support.faults import die_at
from support.scripted import agent
from turnkeeper_workers.coding import forge
from turnkeeper_workers.coding.command import collecting
from turnkeeper_workers.coding.command import kind as commands
from turnkeeper_workers.coding.git import checkout, landing
from turnkeeper_workers.coding.git.mirror import Mirror
from turnkeeper_workers.coding.git.workspace import Workspace
from turnkeeper_workers.coding.job import repairing
from turnkeeper_workers.coding.relay.relay import Relay
from turnkeeper_workers.engine.fleet import Fleet

__all__ = ["agent"]

BOUNDARIES = {
    "checkout": (checkout, "create"),
    "attempt": (Fleet, "may_launch"),
    "spawn": (commands, "spawn"),
    "identity": (commands.Turn, "save", lambda turn, changes: turn.run.kind == "command"),
    "release": (commands.CommandTurn, "_release"),
    "exit": (Relay, "_wake"),
    "collect": (collecting, "error_of"),
    "commit": (Workspace, "commit_leftovers"),
    "keep": (Workspace, "keep"),
    "repair": (repairing, "launch"),
    "combined": (Workspace, "move_to"),
    "record": (landing, "check"),
    "push": (landing, "land"),
    "branch": (Mirror, "push", lambda mirror, commit, target, **_: target.is_branch),
    "pull_request": (forge.Api, "create"),
    "remove": (Workspace, "remove"),
}

when, boundary, number = os.environ["FAULT"].split(":")
die_at(when, int(number), *BOUNDARIES[boundary])

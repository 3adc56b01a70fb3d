"""Turnkeeper with the agent's loop as a workflow."""

from functools import partial

from contestants import turnkeeper

enter = partial(turnkeeper.enter, source="scripted.loop_workflow:agent", deps=None)

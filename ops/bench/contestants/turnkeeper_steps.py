"""Turnkeeper with a workflow of plain steps."""

from functools import partial

from contestants import turnkeeper

enter = partial(turnkeeper.enter, source="scripted.steps_workflow:agent", deps=None)

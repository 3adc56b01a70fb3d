"""Turnkeeper with the agent in the OpenAI Agents SDK."""

from functools import partial

from contestants import turnkeeper

enter = partial(turnkeeper.enter, source="scripted.sdk_agent:agent")

"""LangGraph with its DeltaChannel, which is in beta. It stores each step's new messages and not the whole list."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, TypedDict

from langchain_core.messages import AnyMessage
from langgraph.channels.delta import DeltaChannel

from contestants import langgraph, on_postgres


def _append(messages: list[AnyMessage], writes: Sequence[list[AnyMessage]]) -> list[AnyMessage]:
    return messages + [message for write in writes for message in write]


class State(TypedDict):
    messages: Annotated[list[AnyMessage], DeltaChannel(_append)]


serve = partial(langgraph.serve, state=State)
enter = partial(on_postgres.enter, "langgraph_delta")

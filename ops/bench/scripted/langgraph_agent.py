"""The agent as a LangGraph graph. A turn is two supersteps: the model's, and the tool's."""

from typing import Any

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import AnyMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.runtime import Runtime

from scripted import MODEL, NAME, Deps, client_options, log

_MOST_SUPERSTEPS = 100_000


@tool
async def fetch(page: int, runtime: ToolRuntime[Deps]) -> str:
    """Fetch one page."""
    return await runtime.context.fetch(page)


class LogRequests(AsyncCallbackHandler):
    async def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        log.debug("A request")


_model = ChatOpenAI(model=MODEL, callbacks=[LogRequests()], **client_options()).bind_tools([fetch])


async def call_model(state: Any, runtime: Runtime[Deps]) -> dict[str, list[AnyMessage]]:
    return {"messages": [await _model.ainvoke([SystemMessage(runtime.context.instructions), *state["messages"]])]}


def build_graph(state: type = MessagesState, **options: Any) -> Any:
    builder = StateGraph(state, context_schema=Deps)
    builder.add_node("model", call_model)
    builder.add_node("tools", ToolNode([fetch]))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")
    return builder.compile(name=NAME, **options).with_config(recursion_limit=_MOST_SUPERSTEPS)


agent = build_graph()

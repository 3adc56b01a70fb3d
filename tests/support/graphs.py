"""Builds LangGraph graphs for tests, and runs them plainly and with their turns lost."""

import asyncio
import itertools
import operator
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from pydantic_core import to_jsonable_python

from support.scripted import begin
from support.stepping import make_due


class Log(TypedDict):
    log: Annotated[list, operator.add]


def logs(label):
    """A node that notes its start, and how much of the log it saw."""

    async def node(state):
        begin(label)
        return {"log": [f"{label} after {len(state['log'])}"]}

    return node


def builder(*paths, state=Log, **nodes):
    """Each path is names in a row, from the start unless it begins with `+`. A node that is not given `logs`."""
    graph, rows = StateGraph(state), [path[1:].split() if path[0] == "+" else [START, *path.split()] for path in paths]
    for name in dict.fromkeys([*(name for row in rows for name in row[row[0] == START :]), *nodes]):
        node, options = nodes[name] if isinstance(nodes.get(name), tuple) else (nodes.get(name, logs(name)), {})
        graph.add_node(name, node, **options)
    for edge in dict.fromkeys(edge for row in rows for edge in itertools.pairwise(row)):
        graph.add_edge(*edge)
    return graph


def graph(*paths, **nodes):
    return builder(*paths, **nodes).compile(name="graph")


def answer_to(value):
    match value:
        case {"action_requests": calls}:
            return {"decisions": [{"type": "approve"} for _ in calls]}
        case {"type": "tool_approval"}:
            return {"type": "approve"}
    return f"yes to {value}"


def plain(graph, input, **options):
    """The output, on LangGraph's own checkpointer. Every interrupt is answered, and every breakpoint passed."""

    async def run(graph, input):
        config = {"configurable": {"thread_id": "plain"}}
        while True:
            output = await graph.ainvoke(input, config, **options)
            if isinstance(output, dict) and (asked := output.get("__interrupt__")):
                input = Command(resume={each.id: answer_to(each.value) for each in asked})
            elif (await graph.aget_state(config)).next:
                input = None
            else:
                return to_jsonable_python(output)

    return asyncio.run(run(graph.copy({"checkpointer": InMemorySaver()}), input))


def finish(stepper, run):
    """Give the answers of `plain`, and let all time pass."""
    while stepper.step() or make_due(stepper) or stepper.step() or answer_all(run):
        pass
    return run


def answer_all(run):
    asked = [each for each in run.refresh().waiting_for if each.kind in ("approval", "external")]
    for each in asked:
        if each.kind == "approval":
            run.approve(request=each.id)
        else:
            run.supply(answer_to(each.args["value"]), request=each.id)
    return asked


def forget(probe):
    (probe.folder / "probe.log").write_text("")

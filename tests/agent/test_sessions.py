"""A Pydantic AI run's stateful toolsets are its own, and last from turn to turn."""

import os
import signal
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

import pytest
from fastmcp import FastMCP
from pydantic_ai import Agent, FunctionToolset, Tool, WrapperToolset
from pydantic_ai.mcp import MCPToolset

from support import frameworks, scripted
from support.mcp_notes import STDIO, note, notes
from support.scripted import call, script
from support.waiting import event_types, results
from turnkeeper_workers import AgentConfig
from turnkeeper_workers.testing.stepper import Stepper


@pytest.fixture
def settings(embedded_settings):
    return embedded_settings


def with_toolsets(*toolsets):
    guarded = Tool(scripted.work, name="guarded", requires_approval=True)
    return Agent(scripted.agent.model, name="notes", tools=[scripted.work, guarded], toolsets=toolsets)


def test_a_server_that_a_factory_chooses_is_the_runs_own_and_is_replaced_when_it_dies(client, make_stepper):
    toolset = MCPToolset(frameworks.fastmcp_client(STDIO)).prefixed("my").renamed({"note": "my_note"})
    stepper = make_stepper(with_toolsets(lambda ctx: toolset), remember=True)
    run = client.start("notes", script([note("a")], [note("b")], [call("wait", "guarded")], [note("c")]))
    other = client.start("notes", script([note("x")], name="other"))
    stepper.run()
    os.kill(notes(run)[0][0], signal.SIGKILL)
    run.approve()
    stepper.run()

    assert [[kept for _, kept in notes(each)] for each in (run, other)] == [["a", "ab", "c"], ["x"]]
    assert event_types(run).count("session.lost") == 1


@dataclass
class Notebook(WrapperToolset):
    log: list
    kept: list = field(default_factory=list)

    async def for_run(self, ctx):
        return replace(self, kept=[])

    async def __aenter__(self):
        self.log.append("opened")
        return self

    async def __aexit__(self, *_):
        self.log.append(f"closed {''.join(self.kept)}")

    async def call_tool(self, name, tool_args, ctx, tool):
        self.kept.append(tool_args["label"])
        return "".join(self.kept)


def notebook(log):
    return Notebook(FunctionToolset([lambda label: label]).renamed({"note": "<lambda>"}), log)


def with_a_factory(make):
    agent = with_toolsets()
    agent.toolset(per_run_step=False)(make)
    return agent


def notepad(ctx):
    kept, toolset = [], FunctionToolset()
    toolset.add_function(lambda label: kept.append(label) or "".join(kept), name="note")
    return toolset


@pytest.mark.parametrize("build", [lambda: with_toolsets(notebook([])), lambda: with_a_factory(notepad)])
def test_a_toolset_that_is_made_for_each_run_keeps_its_state(client, make_stepper, build):
    runs = [client.start("notes", script([note(it)], [note("1")], [note("2")], name=it)) for it in "ab"]
    make_stepper(build(), remember=True).run()

    assert [*map(results, runs)] == [["a", "a1", "a12"], ["b", "b1", "b12"]]


def test_a_toolset_is_not_kept_past_the_deps_that_it_was_made_from(client, make_stepper):
    @asynccontextmanager
    async def deps():
        yield (connection := ["open"])
        connection[:] = ["closed"]

    def toolset(ctx):
        return FunctionToolset([lambda label: ctx.deps[0]]).renamed({"note": "<lambda>"})

    run = client.start("notes", script([note("a")], [note("b")]))
    make_stepper(AgentConfig(with_a_factory(toolset), deps=deps), remember=True).run()

    assert results(run) == ["open", "open"]


def test_a_session_that_the_run_has_replaced_elsewhere_is_not_used_again(client, make_stepper):
    run = client.start("notes", script([note("a")], [note("b")], [note("c")]))
    here, there = (make_stepper(with_toolsets(notebook([])), remember=True) for _ in range(2))
    for stepper in (here, there, here, here):
        assert stepper.step()
        stepper.tickets.clear()

    assert (results(run), event_types(run).count("session.lost")) == (["a", "b", "c"], 2)


@pytest.mark.parametrize("limit", [{}, {"idle_sessions": 0}, {"session_seconds": 1e-6}])
def test_the_session_of_a_waiting_run_is_closed_at_a_cancel_or_a_limit(client, settings, limit):
    log, run = [], client.start("notes", script([note("a")], [call("wait", "guarded")]))
    stepper = Stepper([with_toolsets(notebook(log))], settings.model_copy(update=limit), remember=True)
    stepper.run()
    stepper.user_code.resources.sweep_once()
    assert ("closed a" in log) == bool(limit)
    run.cancel()
    stepper.user_code.resources.sweep_once()

    assert log[:2] == ["opened", "closed a"]
    stepper.close()


def test_a_server_in_the_same_process_works(client, make_stepper):
    server = FastMCP("echo")
    server.tool(lambda label: label, name="note")
    run = client.start("notes", script([note("a")], [note("b")]))
    make_stepper(with_toolsets(MCPToolset(server)), remember=True).run()

    assert (results(run), event_types(run).count("session.lost")) == (["a", "b"], 0)

"""A run's MCP sessions and stateful toolsets are its own, and last from turn to turn."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

import psutil
import pytest
from fastmcp import FastMCP
from fastmcp.client.transports import StdioTransport
from pydantic_ai import FunctionToolset, WrapperToolset
from pydantic_ai.mcp import MCPToolset

from support import mcp_agents
from support.mcp_agents import over_http, over_stdio, with_toolsets
from support.scripted import call, script
from support.stepping import make_due
from support.waiting import event_types, results, until
from turnkeeper import InvalidInput
from turnkeeper_workers import AgentConfig
from turnkeeper_workers.testing.stepper import Stepper


@pytest.fixture
def settings(embedded_settings):
    return embedded_settings


def note(label):
    return {"tool": "note", "arguments": {"label": label}}


def notes(run):
    """The server's process id and notes, as each call saw them."""
    return [(int(pid), "".join(kept)) for pid, *kept in map(str.split, results(run)) if pid.isdigit()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def http_server():
    port, started = free_port(), []

    def listens():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    def start():
        started.append(subprocess.Popen([sys.executable, mcp_agents.SERVER, str(port)]))
        until(listens, "the MCP server to listen")

    yield f"http://127.0.0.1:{port}/mcp", start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_on_a_full_fleet_each_run_has_one_session_of_its_own(fleet, http_server, transport):
    url, start_server = http_server
    environment = {"MCP_URL": url} if transport == "http" else {}
    if environment:
        start_server()
    for _ in range(2):
        fleet.start_worker("--concurrency", "1", source="support.mcp_agents", **environment)
    prompts = {it: script([note(it)], [note("1")], [call(it, "guarded")], [note("2")], name=it) for it in "abc"}
    runs = {it: fleet.client.start("notes", prompt, tenant=it) for it, prompt in prompts.items()}
    for run in runs.values():
        until(lambda run=run: run.refresh().waiting_for, "an approval")
    for run in runs.values():
        run.approve()

    for tenant, run in runs.items():
        assert run.result(60) == "done" and "session.lost" not in event_types(run)
        assert [kept for _, kept in notes(run)] == [tenant, f"{tenant}1", f"{tenant}12"]
        assert transport == "http" or not psutil.pid_exists(notes(run)[0][0])


def test_a_session_that_is_lost_with_its_worker_is_an_event_and_another_is_opened(fleet):
    worker = fleet.start_worker(source="support.mcp_agents")
    run = fleet.client.start("notes", script([note("a")], [call("wait", "guarded")], [note("b")], [note("c")]))
    until(lambda: run.refresh().waiting_for, "an approval")
    worker.kill()
    run.approve()
    fleet.start_worker(source="support.mcp_agents")

    assert run.result(60) == "done" and [kept for _, kept in notes(run)] == ["a", "b", "bc"]
    assert event_types(run).count("session.lost") == 1
    until(lambda: not psutil.pid_exists(pid := notes(run)[0][0]) or psutil.Process(pid).status() == "zombie")


def test_a_shared_session_serves_every_run_and_is_replaced_when_its_server_dies(client, make_stepper):
    toolset = over_stdio()
    stepper = make_stepper(AgentConfig(with_toolsets(toolset), shared_sessions=[toolset]))

    def noted(label):
        run = client.start("notes", script([note(label)]))
        stepper.run()
        return *notes(run)[0], "session.lost" in event_types(run)

    pid, *_ = noted("a")
    assert noted("b") == (pid, "ab", False)
    os.kill(pid, signal.SIGKILL)
    assert noted("c")[1:] == ("c", True)
    with pytest.raises(InvalidInput, match="not of names"):
        AgentConfig(with_toolsets(toolset), shared_sessions=["notes"])


def test_a_server_that_a_factory_chooses_is_the_runs_own_and_is_replaced_when_it_dies(client, make_stepper):
    toolset = over_stdio().prefixed("my").renamed({"note": "my_note"})
    stepper = make_stepper(with_toolsets(lambda ctx: toolset), remember=True)
    run = client.start("notes", script([note("a")], [note("b")], [call("wait", "guarded")], [note("c")]))
    other = client.start("notes", script([note("x")], name="other"))
    stepper.run()
    os.kill(notes(run)[0][0], signal.SIGKILL)
    run.approve()
    stepper.run()

    assert [[kept for _, kept in notes(each)] for each in (run, other)] == [["a", "ab", "c"], ["x"]]
    assert event_types(run).count("session.lost") == 1


def test_a_server_that_is_slow_to_start_is_waited_for(client, make_stepper):
    run = client.start("notes", script([note("a")]))
    make_stepper(with_toolsets(over_stdio(SLOW_START="5.1")), remember=True).run()

    assert run.result(0) == "done" and "run.retrying" not in event_types(run)


def test_a_server_that_is_not_up_yet_is_tried_again(client, make_stepper, http_server):
    url, start_server = http_server
    run, stepper = client.start("notes", script([note("a")])), make_stepper(with_toolsets(over_http(url)))
    stepper.step()
    assert run.refresh().status == "waiting" and "is down, or slow to start" in run.reason
    start_server()
    make_due(stepper)
    stepper.run()

    assert run.result(0) == "done"


def test_a_server_that_does_not_exist_fails_the_run_at_once(client, make_stepper):
    run = client.start("notes", script())
    make_stepper(with_toolsets(MCPToolset(StdioTransport("no-such-server", [])))).run()

    assert run.refresh().status == "failed" and "no-such-server" in run.error.message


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

"""In every framework, a run's MCP session is its own and lasts from turn to turn. The servers are real."""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack
from functools import partial

import psutil
import pytest

from support import frameworks
from support.mcp_notes import STDIO, note, notes
from support.scripted import call, script
from support.scripted_server import TOOLS
from support.stepping import make_due
from support.waiting import event_types, until
from turnkeeper import InvalidInput
from turnkeeper_workers import AgentConfig


@pytest.fixture
def http_server():
    """Its URL, and what starts it. That returns the process."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]

    def listens():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    def start():
        process = stack.enter_context(subprocess.Popen([*STDIO, str(port)]))
        stack.callback(process.kill)
        until(listens, "the MCP server to listen")
        return process

    with ExitStack() as stack:
        yield f"http://127.0.0.1:{port}/mcp", start


def kept(run):
    return [each for _, each in notes(run)]


def has_ended(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"


@pytest.mark.parametrize("name", frameworks.NAMES)
class TestOnRealWorkers:
    @pytest.fixture
    def start_worker(self, fleet, name, url):
        start = partial(fleet.start_worker, source="support.framework_agent", FRAMEWORK=name, OPENAI_BASE_URL=url)
        return lambda server: start("--concurrency", "1", MCP_SERVER=json.dumps(server))

    @pytest.mark.parametrize("transport", ["stdio", "http"])
    def test_on_a_full_fleet_each_run_has_one_session_of_its_own(self, fleet, start_worker, http_server, transport):
        server = http_server[0] if transport == "http" and http_server[1]() else STDIO
        start_worker(server), start_worker(server)
        prompts = {it: script([note(it)], [note("1")], [call(it, "guarded")], [note("2")], name=it) for it in "ab"}
        runs = {it: fleet.client.start("agent", prompt, tenant=it) for it, prompt in prompts.items()}
        for run in runs.values():
            until(lambda run=run: run.refresh().waiting_for, "an approval", timeout=60)
        for run in runs.values():
            run.approve()

        for tenant, run in runs.items():
            run.result(60)
            assert (kept(run), "session.lost" in event_types(run)) == ([tenant, f"{tenant}1", f"{tenant}12"], False)
            assert transport == "http" or until(partial(has_ended, notes(run)[0][0]))

    def test_a_session_that_is_lost_with_its_worker_is_an_event_and_another_is_opened(self, fleet, start_worker):
        worker = start_worker(STDIO)
        run = fleet.client.start("agent", script([note("a")], [call("wait", "guarded")], [note("b"), note("b")]))
        until(lambda: run.refresh().waiting_for, "an approval", timeout=60)
        worker.kill()
        run.approve()
        start_worker(STDIO)
        run.result(60)

        assert (sorted(kept(run)), event_types(run).count("session.lost")) == (["a", "b", "bb"], 1)
        until(partial(has_ended, notes(run)[0][0]))


def test_a_shared_session_serves_every_run_and_is_replaced_when_its_server_dies(framework, url, client, make_stepper):
    config = framework.with_mcp(url, TOOLS, STDIO, is_shared=True)
    stepper = make_stepper(config)

    def noted(label):
        run = client.start("agent", script([note(label)]))
        stepper.run()
        return *notes(run)[0], "session.lost" in event_types(run)

    pid, *_ = noted("a")
    assert noted("b") == (pid, "ab", False)
    os.kill(pid, signal.SIGKILL)
    assert noted("c")[1:] == ("c", True)
    with pytest.raises(InvalidInput, match="not of names"):
        AgentConfig(config.agent, shared_sessions=["notes"])


def test_a_server_that_is_slow_to_start_is_waited_for(framework, url, client, make_stepper, tmp_path):
    slow = tmp_path / "slow"
    config = framework.with_mcp(url, TOOLS, ["sh", "-c", '[ -e "$0" ] && sleep 5.1; exec "$@"', str(slow), *STDIO])
    slow.touch()
    run = client.start("agent", script([note("a")]))
    make_stepper(config, remember=True).run()

    assert (kept(run), run.refresh().status, "run.retrying" in event_types(run)) == (["a"], "completed", False)


def test_a_server_that_is_down_is_tried_again(framework, url, client, make_stepper, http_server):
    server, start_server = http_server
    process = start_server()  # LangChain lists the tools when the graph is made.
    stepper = make_stepper(framework.with_mcp(url, TOOLS, server))
    process.kill(), process.wait()
    run = client.start("agent", script([note("a")]))
    stepper.run()
    assert run.refresh().status == "waiting" and "is down, or slow to start" in run.reason
    start_server()
    make_due(stepper)
    stepper.run()

    assert (kept(run), run.refresh().status) == (["a"], "completed")


def test_a_server_that_does_not_exist_fails_the_run_at_once(framework, url, client, make_stepper, tmp_path):
    (shell := tmp_path / "removed").symlink_to("/bin/sh")
    config = framework.with_mcp(url, TOOLS, [str(shell), "-c", 'exec "$0" "$1"', *STDIO])
    shell.unlink()
    run = client.start("agent", script([note("a")]))
    make_stepper(config).run()

    assert run.refresh().status == "failed" and "removed" in run.error.message

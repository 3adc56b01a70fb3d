"""Each real CLI as a job's agent, against the scripted model."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from real_agents.homes import MODELS
from real_agents.steps import Refuse, Say, Write

TURNKEEPER = Path(sys.executable).with_name("turnkeeper")


def run_plan(workspace, environment, preset, **fields):
    agents = {"cli": {"preset": preset, "model": MODELS[preset]}, "spare": {"command": "touch spare"}}
    stages = [{"agent": ["cli", "spare"], "timeout": "4m"}, {"merge": True}]
    content = {"version": 1, "repos": {"app": str(workspace)}, "agents": agents, "jobs": {"fix": {"stages": stages}}}
    (workspace.parent / "plan.json").write_text(json.dumps(content | fields))
    return turnkeeper(workspace, environment, "run", "plan.json", "Write the file.")


def turnkeeper(workspace, environment, *words):
    done = subprocess.run([TURNKEEPER, *words, "--json"], cwd=workspace.parent, env=environment, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


@pytest.mark.parametrize("sandbox", [False, True])
@pytest.mark.parametrize("preset", MODELS)
def test_it_edits_a_file_and_reports_usage(model, environment, workspace, preset, sandbox):
    model.play(Write("a.txt", "written\n"), Say("Done."))

    run = run_plan(workspace, environment, preset, sandbox=sandbox)

    assert (run["status"], (workspace / "a.txt").read_text()) == ("completed", "written\n")
    assert (run["usage"]["input_tokens"], run["usage"]["output_tokens"], run["usage"]["attempts"]) == (300, 40, 1)


@pytest.mark.parametrize("preset", MODELS)
def test_a_429_becomes_a_cooldown(model, environment, workspace, preset):
    model.play(Refuse(429, "rate_limit_error", "Too many requests.", {"retry-after": "1"}))

    run = run_plan(workspace, environment, preset)

    assert (run["status"], run["usage"]["attempts"], (workspace / "spare").exists()) == ("completed", 1, True)
    commands = [each for each in turnkeeper(workspace, environment, "ls") if each["kind"] == "command"]
    assert [each["error"] and each["error"]["type"] for each in commands] == [None, "RateLimited"]

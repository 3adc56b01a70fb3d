"""A run outlives a change of Pydantic AI's version, and a version that would lose its state is refused."""

import os
import subprocess
import sys

import pytest

from support import frameworks, scripted_server
from support.processes import ROOT
from support.scripted import call, model, script
from support.waiting import results
from turnkeeper import InvalidInput
from turnkeeper_workers.kinds.pydantic_ai import versions

OLDEST = ROOT / ".venv/versions/pydantic-ai-slim==2.0.0"
STEP = """
import sys, pydantic_ai
from support.framework_agent import agent
from turnkeeper import Settings
from turnkeeper_workers.testing.stepper import Stepper

assert pydantic_ai.__version__ == "2.0.0"
Stepper([agent], Settings(home=sys.argv[1])).run()
"""
PROMPT = script(
    [call("a", "count"), call("wrong", seconds="soon")],
    [call("b", "count"), call("c", "guarded")],
    [call("d", "count")],
    [model(text="All done")],
)


@pytest.fixture
def steps(settings, url, make_stepper):
    """Each takes turns until the run stands still."""

    def oldest():
        environment = {"PYTHONPATH": f"{OLDEST}:{ROOT / 'tests'}", "FRAMEWORK": "pydantic_ai", "OPENAI_BASE_URL": url}
        subprocess.run([sys.executable, "-c", STEP, settings.home], env=os.environ | environment, check=True)

    agent = frameworks.load("pydantic_ai").build(url, scripted_server.TOOLS, **scripted_server.MARKS)
    return oldest, make_stepper(agent).run


def assert_whole(run, probe):
    assert (run.result(0), results(run)[0], results(run)[2:]) == ("All done", "1", ["2", "c ok", "3"])
    assert set(probe.starts.values()) == set(probe.requests.values()) == {1}
    assert (run.usage.requests, run.usage.usd) == (4, pytest.approx(4 * 7.5e-5))


def test_a_run_of_the_oldest_version_goes_on_under_the_newest(client, steps, probe):
    (oldest, newest), run = steps, client.start("agent", PROMPT)
    oldest()
    run.approve()
    newest()

    assert_whole(run, probe)


def test_a_run_that_an_older_version_cannot_read_blocks_and_loses_nothing(client, steps, probe):
    (oldest, newest), run = steps, client.start("agent", PROMPT)
    newest()
    run.approve()
    oldest()
    assert run.refresh().status == "blocked" and "cannot read the run's checkpoint" in run.reason
    run.resume()
    newest()

    assert_whole(run, probe)


def test_a_version_that_lacks_an_attribute_is_refused_at_start_up(monkeypatch):
    versions.check()
    monkeypatch.setitem(versions._ATTRIBUTES, (1, 0), "state.renamed")

    with pytest.raises(InvalidInput, match=r"state\.renamed.*pip install"):
        versions.check()

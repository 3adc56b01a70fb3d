"""What an application's own tests use."""

import asyncio

import pytest
from pydantic_ai.models.test import TestModel

from support.scripted import agent, call, script
from turnkeeper import Client, Settings, TurnkeeperError
from turnkeeper_workers import current_call, fake_call, step

APPS_CLIENT = Client(Settings(database_url="postgresql://127.0.0.1:1/never", redis_url=None))


def test_the_worker_takes_turns_when_told_and_time_passes_when_told(turnkeeper_client, turnkeeper_worker):
    run = APPS_CLIENT.start(
        "scripted", script([call("a", "guarded")], [call("b", "nap", seconds=3600)]), session=object()
    )
    turnkeeper_worker.run(agent)
    turnkeeper_client.approve(run.id)
    turnkeeper_worker.run()
    assert [each.kind for each in run.refresh().waiting_for] == ["sleep"]
    turnkeeper_worker.pass_time()
    turnkeeper_worker.run()

    assert run.refresh().status == "completed"


def test_a_started_worker_serves_code_that_waits_and_heeds_an_override(turnkeeper_worker):
    with agent.override(model=TestModel(call_tools=[], custom_output_text="Overridden")):
        turnkeeper_worker.start(agent)

        assert APPS_CLIENT.start("scripted", "Hello", thread="t").result(30) == "Overridden"


def test_a_tool_can_be_called_by_itself():
    async def tool():
        current_call().state["seen"] += 1
        current_call().report_usage(usd=1)
        return await step("whose", lambda: (current_call().tenant, current_call().thread))

    with fake_call(state={"seen": 1}, tenant="acme", thread="t") as made:
        assert (asyncio.run(tool()), made.state) == (("acme", "t"), {"seen": 2})
    with pytest.raises(TurnkeeperError, match="fake_call"):
        current_call()

"""The agent's loop on OpenAI's own SDK, as a DBOS workflow."""

from functools import partial

from dbos import DBOS

from contestants import dbos_runtime, on_postgres
from scripted import bare_sdk

_ask, _call_tool = DBOS.step()(bare_sdk.ask), DBOS.step()(bare_sdk.call_tool)


@DBOS.workflow()
async def run_loop(prompt: str) -> str:
    messages = bare_sdk.opening(prompt)
    while "tool_calls" in (reply := await _ask(messages)):
        messages += [reply, await _call_tool(reply)]
    return reply["content"]


serve = partial(dbos_runtime.serve, {"run": run_loop})
enter = partial(on_postgres.enter, "dbos_loop")

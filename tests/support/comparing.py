"""The outcome of a case, run plainly or turn by turn, without what differs between any two runs."""

import asyncio

from pydantic_ai import ModelMessagesTypeAdapter
from pydantic_core import to_jsonable_python

from turnkeeper import Client
from turnkeeper.model import RunError
from turnkeeper_workers.testing.stepper import Stepper

VARYING = {"timestamp", "request_timestamp", "duration", "run_id", "conversation_id", "enqueue_id", "history_digest"}


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if key not in VARYING}
    return [comparable(item) for item in value] if isinstance(value, list) else value


def dumped(messages):
    return comparable(ModelMessagesTypeAdapter.dump_python(messages, mode="json"))


def plain(case):
    try:
        result = asyncio.run(case.agent.run(case.prompt, **case.options))
    except Exception as error:
        return {"error": str(RunError.of(error))}
    usage = result.usage
    return {
        "output": to_jsonable_python(result.output),
        "messages": dumped(result.all_messages()),
        "usage": (usage.requests, usage.tool_calls, usage.input_tokens, usage.output_tokens),
    }


def durable(case, settings, remember=False):
    stepper = Stepper([case.agent], settings, remember=remember)
    with Client(settings) as client:
        run = client.start("case", case.prompt, **case.options)
        stepper.run()
        stepper.close()
        if run.refresh().error:
            print(run.error.traceback)
            return {"error": str(run.error)}
        usage = run.usage
        return {
            "output": run.output,
            "messages": dumped(run.messages()),
            "usage": (usage.requests, usage.tool_calls, usage.input_tokens, usage.output_tokens),
        }

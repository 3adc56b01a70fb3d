"""GPT-4o's recorded conversations, replayed through the real OpenAI client while workers are killed."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.airline import CONVERSATIONS
from support.provider import completion, serving
from support.waiting import until

pytestmark = [pytest.mark.skipif(not CONVERSATIONS, reason="the recordings are not here"), pytest.mark.timeout(400)]
END = {"role": "assistant", "content": "(the recording ends)"}


def essence(message):
    calls = [
        (each["id"], each["function"]["name"], json.loads(each["function"]["arguments"]))
        for each in message.get("tool_calls") or []
    ]
    return message["role"], message.get("content") or "", calls, message.get("tool_call_id")


class Recording:
    """The scripted model. It answers from the recording, and notes every request that differs from it."""

    def __init__(self):
        self.requests, self.differences = Counter(), []

    def __call__(self, body):
        number, sent = int(body["user"]), body["messages"]
        recorded = CONVERSATIONS[number]
        self.requests[number, len(sent)] += 1
        if list(map(essence, sent[1:])) != list(map(essence, recorded[1 : len(sent)])):
            self.differences.append((number, len(sent)))
        return completion(recorded[len(sent)] if len(sent) < len(recorded) else END)


def test_every_tool_result_reaches_the_model_as_recorded(fleet, probe):
    def converse(number):
        history, recorded = [], CONVERSATIONS[number]
        for line in (message["content"] for message in recorded if message["role"] == "user"):
            options = {
                "deps": number,
                "message_history": history,
                "model_settings": {"extra_body": {"user": str(number)}},
            }
            run = fleet.client.start("airline", line, **options)
            run.result(timeout=300)
            history = run.messages()
        return sum(part.part_kind == "tool-return" for message in history for part in message.parts)

    recording, kills, at_once = Recording(), 3, 8
    with serving(recording) as url, ThreadPoolExecutor(at_once) as pool:
        worker = fleet.start_worker(source="support.airline", AIRLINE_URL=url)
        results = pool.map(converse, range(len(CONVERSATIONS)))
        for kill in range(1, kills + 1):
            until(lambda kill=kill: len(recording.requests) > 300 * kill, timeout=200)
            worker.kill()
            worker = fleet.start_worker(source="support.airline", AIRLINE_URL=url)
        tool_results = sum(results)

    assert recording.differences == []
    assert (
        tool_results
        == len(probe.starts)
        == sum(each["role"] == "tool" for messages in CONVERSATIONS for each in messages)
    )
    repeats = sum(count - 1 for count in [*recording.requests.values(), *probe.starts.values()])
    assert repeats <= kills * at_once

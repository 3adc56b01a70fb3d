"""GPT-4o's recorded conversations, replayed through the real OpenAI client while workers are killed."""

import json
import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.airline import CHANGES, CONVERSATIONS
from support.provider import completion, serving
from support.waiting import until

pytestmark = [pytest.mark.skipif(not CONVERSATIONS, reason="the recordings are not here"), pytest.mark.timeout(400)]
# Each test takes its own twelve of the recordings, unless RECORDINGS=all.
EVERY = range(len(CONVERSATIONS))
SHUFFLED = random.Random(0).sample(EVERY, len(EVERY))
SAMPLES = (EVERY, EVERY) if os.environ.get("RECORDINGS") == "all" else (SHUFFLED[:12], SHUFFLED[12:24])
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
        results = pool.map(converse, SAMPLES[0])
        for kill in range(1, kills + 1):
            until(lambda kill=kill: len(recording.requests) > 2 * len(SAMPLES[0]) * kill, timeout=200)
            worker.kill()
            worker = fleet.start_worker(source="support.airline", AIRLINE_URL=url)
        tool_results = sum(results)

    assert recording.differences == []
    assert (
        tool_results
        == len(probe.starts)
        == sum(each["role"] == "tool" for number in SAMPLES[0] for each in CONVERSATIONS[number])
    )
    repeats = sum(count - 1 for count in [*recording.requests.values(), *probe.starts.values()])
    assert repeats <= kills * at_once


def test_whole_conversations_by_send_with_an_approval_for_each_booking_change(fleet, probe):
    def converse(number):
        first, *lines = (message["content"] for message in CONVERSATIONS[number] if message["role"] == "user")
        run = fleet.client.start(
            "careful", first, deps=number, chat=True, model_settings={"extra_body": {"user": str(number)}}
        )
        approved = []
        for event in run.events(follow=True):
            if event.type == "request.opened" and event.data["kind"] == "approval":
                approved.append(event.data["tool"])
                run.approve(request=event.data["request"], by="supervisor")
            elif event.type == "request.opened":
                run.send(lines.pop(0)) if lines else run.send(end=True)
        assert run.result() and not lines
        return approved

    recording = Recording()
    with serving(recording) as url, ThreadPoolExecutor(8) as pool:
        fleet.start_worker(source="support.airline", AIRLINE_URL=url, TURNKEEPER_LEASE_SECONDS="10")
        approved = list(pool.map(converse, SAMPLES[1]))

    assert recording.differences == []
    assert approved == [
        [each["name"] for each in CONVERSATIONS[number] if each.get("name") in CHANGES] for number in SAMPLES[1]
    ]
    assert any(approved) and set(recording.requests.values()) == set(probe.starts.values()) == {1}

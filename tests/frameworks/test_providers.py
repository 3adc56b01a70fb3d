"""A provider's errors mean the same in every framework. Each real client talks to a scripted server."""

import pytest
from pydantic import SecretStr
from pydantic_ai import Agent
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.test import TestModel

from support import frameworks
from support.provider import chunks_of, completion, event_stream, serving
from support.waiting import event_types
from turnkeeper import InvalidInput

WHOLE = completion({"role": "assistant", "content": "The whole answer"}, "gpt-4o")
HALF = chunks_of(WHOLE[2])[:2]
HTML = {"content-type": "text/html"}


def error(status, message, headers=None, /, **fields):
    return status, headers or {}, {"error": {"message": message, **fields}}


THROTTLED = error(429, "Rate limit reached for gpt-4o", {"retry-after": "300"}, code="rate_limit_exceeded")
TOO_LARGE = error(
    429,
    "Request too large for gpt-4o in organization org-1 on tokens per min (TPM): Limit 30000, Requested 50000.",
    type="tokens",
    code="rate_limit_exceeded",
)
PASSING = {
    "no finish reason": (True, event_stream(HALF)),
    "a stream that just ends": (True, event_stream(HALF, end=b"")),
    "an empty stream": (True, event_stream([])),
    "an error in a stream": (True, event_stream([*HALF, {"error": {"message": "The upstream has gone"}}])),
    "an error with a status in a stream": (True, event_stream([*HALF, {"error": {"message": "Gone", "code": 502}}])),
    "a page for a stream": (True, (200, HTML, b"<h1>Bad gateway</h1>")),
    "a blank body": (False, (200, {}, b"")),
    "a body of spaces": (False, (200, {}, b"\n  \n")),
    "a page": (False, (200, HTML, b"<h1>Bad gateway</h1>")),
    "a page that is called JSON": (False, (200, {}, b"<h1>Bad gateway</h1>")),
    "499": (False, error(499, "The operation was cancelled.", code=499, status="CANCELLED")),
    "402 with Retry-After": (False, error(402, "Wait for your requests in flight", {"retry-after": "5"}, code=402)),
    "429": (False, THROTTLED),
    "529": (False, error(529, "Overloaded")),
}
LASTING = {
    "402": (False, error(402, "Insufficient credits", code=402)),
    "400": (False, error(400, "Too long", code="context_length_exceeded")),
    "a spent quota": (False, error(429, "You exceeded your current quota", code="insufficient_quota")),
    "a rejection in a stream": (True, event_stream([{"error": {"message": "No", "type": "invalid_request_error"}}])),
}


@pytest.fixture
def faults():
    return []


@pytest.fixture
def url(faults):
    with serving(lambda body: faults.pop(0) if faults else WHOLE) as url:
        yield url


@pytest.mark.parametrize("name", PASSING)
def test_an_error_that_passes_is_waited_out(framework, build, client, make_stepper, finish, faults, name):
    stream, fault = PASSING[name]
    faults.append(fault)
    run = finish(make_stepper(build([])), client.start("agent", "Go", stream=stream))

    assert (framework.answer(run.result(0)), run.messages()[-1].text) == ("The whole answer", "The whole answer")
    assert event_types(run).count("run.retrying") == 1


@pytest.mark.parametrize("name", LASTING)
def test_an_error_that_lasts_fails_the_run_at_once(build, client, make_stepper, faults, name):
    stream, fault = LASTING[name]
    faults.append(fault)
    run = client.start("agent", "Go", stream=stream)
    make_stepper(build([])).run()

    assert (run.refresh().status, "run.retrying" in event_types(run)) == ("failed", False)


def test_a_request_that_is_larger_than_the_rate_limit_fails_alone(build, client, make_stepper, faults):
    faults.append(TOO_LARGE)
    large, stepper = client.start("agent", "Go"), make_stepper(build([]))
    stepper.run()
    small = client.start("agent", "Go")
    stepper.run()

    assert (large.refresh().status, small.refresh().status) == ("failed", "completed")
    assert "Shorten it" in large.error.message


def test_a_429_cools_one_key_of_one_server_down_in_every_framework(framework, url, client, make_stepper, faults):
    with serving(lambda body: WHOLE) as elsewhere:
        stepper = make_stepper(
            framework.build(url, name="throttled"),
            framework.build(url, name="other-key", api_key="another"),
            framework.build(elsewhere, name="other-server"),
            *(frameworks.load(name).build(url, name=name) for name in frameworks.NAMES),
        )
        faults.append(THROTTLED)
        client.start("throttled", "Go")
        stepper.run()
        runs = [client.start(name, "Go") for name in ("other-key", "other-server", *frameworks.NAMES)]
        stepper.run()

    assert [run.refresh().status for run in runs] == ["completed"] * 2 + ["queued"] * len(frameworks.NAMES)
    assert "cooldown_until" in runs[-1].reason and "scripted" not in runs[-1].reason


@pytest.mark.parametrize("subject", ["model:openai:gpt-4o", "provider:openai"])
@pytest.mark.parametrize("place", [0, 1])
def test_a_limit_holds_a_model_within_a_fallback(url, client, make_stepper, subject, place):
    models = [TestModel()]
    models.insert(place, frameworks.load("pydantic_ai").build(url).model)
    client.set_limit(subject, concurrency=0)
    run = client.start("agent", "Go")
    make_stepper(Agent(FallbackModel(*models), name="agent")).run()

    assert run.refresh().status == "queued" and subject in run.reason


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": "Bearer hunter2"},
        {"x-api-key": "hunter2"},
        {"Helicone-Auth": "hunter2"},
        {"Cookie": "id=hunter2"},
        {"X-Upstream": "sk-hunter2hunter2hunter2"},
        {"X-Upstream": SecretStr("hunter2")},
    ],
)
def test_a_secret_header_is_refused_with_the_way_to_pass_it(client, headers):
    with pytest.raises(InvalidInput, match="worker") as refusal:
        client.start("agent", "Go", model_settings={"extra_headers": headers})

    assert "hunter2" not in str(refusal.value) and not client.list()


def test_other_headers_are_taken(client):
    headers = {"X-Title": "Shop", "anthropic-beta": "token-efficient-tools-2025-02-19", "Idempotency-Key": "7"}

    assert client.start("agent", "Go", model_settings={"extra_headers": headers}).status == "queued"

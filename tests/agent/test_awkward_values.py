"""Text that databases refuse, and values that cannot be stored."""

import json
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.stepping import agent_calling
from turnkeeper import InvalidInput
from turnkeeper.encoding import MAX_BYTES, MAX_DEPTH, checked, dumps
from turnkeeper.redaction import redact
from turnkeeper_workers import current_call

AWKWARD, CLEANED = "a\x00b\ud800c é", "a\x00b\ufffdc é"


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), 0)


def test_nul_and_a_lone_surrogate_pass_through_a_prompt_and_a_result(client, make_stepper):
    run = client.start("agent", AWKWARD, deps={AWKWARD: 1})
    make_stepper(agent_calling(lambda: {AWKWARD: [AWKWARD]})).run()

    assert list(json.loads(run.result(0)).values()) == [[CLEANED]]
    assert run.messages()[0].parts[0].content == CLEANED


def test_they_pass_through_an_error(client, make_stepper):
    def broken():
        raise ValueError(AWKWARD)

    run = client.start("agent", "Go")
    make_stepper(agent_calling(broken)).run()

    assert (run.refresh().error.type, run.error.message) == ("ValueError", CLEANED)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (object, "cannot be stored: Unable to serialize unknown type"),
        (lambda: "x" * (MAX_BYTES + 1), "the limit is 200 MiB"),
        (lambda: nested(MAX_DEPTH + 1), "nested more than 100 levels"),
        (lambda: nested(5000), "cannot be stored"),
    ],
)
def test_a_result_that_cannot_be_stored_names_its_tool(client, make_stepper, make, cause):
    def fetch():
        return make()

    run = client.start("agent", "Go")
    make_stepper(agent_calling(fetch)).run()

    assert run.refresh().error.type == "UnstorableValue"
    assert 'The result of the tool "fetch"' in run.error.message and cause in run.error.message


def test_a_result_at_the_limit_of_nesting_is_read_back(client, make_stepper):
    run = client.start("agent", "Go")
    make_stepper(agent_calling(lambda: nested(MAX_DEPTH))).run()

    assert json.loads(run.result(0)) == nested(MAX_DEPTH)


def test_state_that_cannot_be_stored_names_its_tool(client, make_stepper):
    def hoard():
        current_call().state["socket"] = object()

    run = client.start("agent", "Go")
    make_stepper(agent_calling(hoard)).run()

    assert 'The state that the tool "hoard" keeps cannot be stored' in run.refresh().error.message


def test_an_oversized_prompt_is_refused_at_the_start(client):
    with pytest.raises(InvalidInput, match=r"The prompt is at least 201\.0 MiB"):
        client.start("agent", "x" * 201 * 2**20)
    assert client.list() == []


TEXT = st.text(st.characters(exclude_categories=()))


@given(
    st.recursive(
        st.none() | st.floats() | st.integers() | TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner)
    )
)
def test_any_json_value_becomes_text_that_any_database_holds(value):
    text = dumps(checked(value, "It"))

    assert b"\x00" not in text.encode()
    assert dumps(json.loads(text, parse_constant=pytest.fail)) == text or "\ufffd" in text


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://app:hunter2hunter2@db/app",
        "redis://:hunter2hunter2@cache:6379",
        "Authorization: Bearer hunter2hunter2",
        "https://example.com/?api_key=hunter2hunter2&x=1",
        '{"password": "hunter2hunter2"}',
        "x-api-key: hunter2hunter2",
        '{"secret_key": "correct hunter2 horse"}',
        "Authorization: Basic hunter2hunter2==",
        "https://example.com/?key=hunter2",
        "sk-hunter2hunter2hunter2",
    ],
)
def test_secrets_are_masked(text):
    assert "hunter2" not in redact(text) and "[redacted]" in redact(text)


def test_ordinary_text_is_not_masked():
    text = "Invalid token: expected a name. max_tokens=100 at https://example.com:8443/a@b"

    assert redact(text) == text

"""Noticing a change to a stored message."""

import gc
from dataclasses import fields

import pytest
from pydantic_ai import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from turnkeeper_workers.kinds.pydantic_ai.watch import Watch


def exchange():
    asked = [SystemPromptPart("a"), UserPromptPart("b"), ToolReturnPart("tool", {"c": [1]})]
    return [ModelRequest(asked), ModelResponse([ThinkingPart("e"), TextPart("f"), ToolCallPart("tool", {"g": 2})])]


def watching(messages):
    watch = Watch()
    for message in messages:
        watch.add(message)
    return watch


def objects(messages):
    return [(place, each) for place, message in enumerate(messages) for each in (message, *message.parts)]


@pytest.mark.parametrize("parsed", [False, True])
@pytest.mark.parametrize("with_dicts", [False, True])
def test_a_change_to_any_field_is_noticed(parsed, with_dicts):
    messages = exchange()
    if parsed:
        messages = ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(messages))
    watch = watching(messages)
    for place, each in objects(messages):
        if with_dicts:
            getattr(each, "__dict__", None)
        for field in fields(each):
            value = getattr(each, field.name)
            setattr(each, field.name, object())
            assert watch.unchanged_start(messages, thorough=True) == place, field.name
            setattr(each, field.name, value)
            assert watch.unchanged_start(messages, thorough=True) == 2


def test_the_collector_lists_the_usual_parts_as_the_watch_does():
    """If this fails, nothing is wrong but that each look at a history takes the slower way."""
    watch = watching(messages := exchange())

    assert gc.get_referents(*(each for _, each in objects(messages))) == watch._seen

"""The stored form of what a tool has returned. The SDK sends the model `str()` of it, which JSON would change."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

from agents import FunctionTool, ItemHelpers
from openai.types.responses import ResponseFunctionToolCall
from pydantic import PydanticUserError

from turnkeeper.encoding import checked, typed
from turnkeeper.errors import UnstorableValue
from turnkeeper_workers.steps import type_hints

_ANY_CALL = ResponseFunctionToolCall(type="function_call", call_id="", name="", arguments="")


def dump(value: Any, what: str) -> dict[str, Any]:
    if isinstance(value, str):
        return {"value": checked(value, what)}
    result = {"sent": checked(_sent(value), what), "class": [type(value).__module__, type(value).__name__]}
    with suppress(UnstorableValue):
        result["value"] = checked(value, what)
    return result


def load(result: dict[str, Any], tool: FunctionTool, *, is_inspected: bool) -> Any:
    """The same value if it can be made again, or else its text, unless the user's code would look into it."""
    if "sent" not in result:
        return result["value"] if "value" in result else result["message"]
    module, name = result["class"]
    declared = type_hints.result_type(function) if (function := getattr(tool, "__wrapped__", None)) else Any
    for shape in (getattr(sys.modules.get(module), name, Any), declared) if "value" in result else ():
        with suppress(PydanticUserError, ValueError):
            if _sent(value := typed(shape, result["value"])) == result["sent"]:
                return value
    if is_inspected:
        raise UnstorableValue(
            f'The {name} that the tool "{tool.name}" returned would not come back the same from JSON, and a guardrail, '
            "a schema or tool_use_behavior needs it. Return a text, or annotate the tool with the type of its result."
        )
    return result["sent"] if isinstance(result["sent"], str) else result["value"]


def _sent(value: Any) -> Any:
    return ItemHelpers.tool_call_output_item(_ANY_CALL, value)["output"]

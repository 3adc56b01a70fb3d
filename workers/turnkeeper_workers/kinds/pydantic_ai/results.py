"""The stored form of how a call ended: a value, or one of the exceptions that Pydantic AI answers the model with."""

from __future__ import annotations

from typing import Any

from pydantic import ValidationError
from pydantic_ai import ApprovalRequired, CallDeferred, ModelRequestPart, ModelRetry, ToolDenied, ToolReturn
from pydantic_ai.exceptions import ToolRetryError

from turnkeeper.encoding import checked, list_adapter
from turnkeeper_workers.kinds.pydantic_ai.checkpoints import dump, load
from turnkeeper_workers.kinds.pydantic_ai.versions import ToolFailed
from turnkeeper_workers.steps import errors

ANSWERS = (ModelRetry, ToolFailed, ToolRetryError, ValidationError, ApprovalRequired, CallDeferred)


def of_value(value: Any, what: str) -> dict[str, Any]:
    if isinstance(value, ToolDenied):
        return {"ending": "denied", "message": value.message}
    if isinstance(value, str):
        return {"ending": "returned", "value": checked(value, what)}
    # Files inside a result are recognised again only by the record that `ToolReturn` keeps of them.
    [data] = checked(
        [value if isinstance(value, ToolReturn) else ToolReturn(value)], what, list_adapter(ToolReturn), spare=2
    )
    return {"ending": "returned", "wrapped": data, "unwrap": not isinstance(value, ToolReturn)}


def of_answer(error: Exception, what: str) -> dict[str, Any]:
    match error:
        case ModelRetry() | ToolFailed():
            ending = "retry" if isinstance(error, ModelRetry) else "failed"
            return {"ending": ending, "message": checked(error.message, what)}
        case ToolRetryError():
            return {"ending": "retry", "part": dump(ModelRequestPart, error.tool_retry, what)}
        case ValidationError():
            return {"ending": "retry", **errors.dump_validation(error)}
        case ApprovalRequired():
            return {"ending": "approval", "metadata": checked(error.metadata, what)}
        case CallDeferred():
            return {
                "ending": "deferred",
                "metadata": checked(error.metadata, what),
                "kind": getattr(error, "kind", None),
            }
    raise error


def replay(result: dict[str, Any]) -> Any:
    """Return or raise as the call did."""
    match result:
        case {"value": value}:
            return value
        case {"wrapped": data, "unwrap": unwrap}:
            returned = load(ToolReturn, data)
            return returned.return_value if unwrap else returned
        case {"ending": "denied", "message": message}:
            return ToolDenied(message)
        case {"ending": "failed", "message": message}:
            raise ToolFailed(message)
        case {"message": message}:
            raise ModelRetry(message)
        case {"part": part}:
            raise ToolRetryError(load(ModelRequestPart, part))
        case {"errors": _}:
            raise errors.load_validation(result)
        case {"ending": "approval"}:
            raise ApprovalRequired(result["metadata"])
    raise CallDeferred(result["metadata"], **({"kind": result["kind"]} if result["kind"] else {}))

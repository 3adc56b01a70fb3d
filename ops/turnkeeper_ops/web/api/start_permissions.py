"""What a start may not ask for, short of a token that may run code anyway."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from turnkeeper.store.fleet.tokens import Scope
from turnkeeper_ops.web.caller import Caller
from turnkeeper_ops.web.refusals import Refusal

_RESULTS = ("tool-return", "retry-prompt")


def vet(caller: Caller, given: dict[str, Any]) -> None:
    """`given` is the body of a start, a fork, a follow-up or a message."""
    if caller.token.allows(Scope.ADMIN) and caller.token.tenant is None:
        return
    excesses = [*_of_anyone(given), *(() if caller.token.tenant is None else _of_a_tenant(given))]
    if excesses:
        raise Refusal(403, "forbidden", f"{excesses[0]} needs an admin's token that is not bound to a tenant.")


def _of_anyone(given: dict[str, Any]) -> Iterator[str]:
    history = given.get("message_history") or []
    if _ends_in_open_calls(history):
        yield "A history that ends in tool calls with no result"
    if any(map(_is_a_private_file, _objects([given.get("prompt"), history]))):
        yield "A file that only the worker's own network or credentials could fetch"
    if (given.get("model_settings") or {}).keys() & {"extra_headers", "extra_body"}:
        yield "Setting extra_headers or extra_body"


def _of_a_tenant(given: dict[str, Any]) -> Iterator[str]:
    if any(each.get("part_kind") == "system-prompt" for each in _objects(given.get("message_history"))):
        yield "A system prompt in a history"
    if given.get("groups") or (given.get("priority") or 0) > 0:
        yield "Naming groups, or a priority above 0,"


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(item)


def _ends_in_open_calls(history: list[dict[str, Any]]) -> bool:
    """A run starts by making those calls of the last response that have no result."""
    last = max((at for at, each in enumerate(history) if each.get("kind") == "response"), default=len(history))
    calls = [each for each in _objects(history[last:]) if each.get("part_kind") == "tool-call"]
    # Only a part is a result. Its look-alike within metadata or arguments answers nothing.
    parts = [part for each in history[last + 1 :] if isinstance(each.get("parts"), list) for part in each["parts"]]
    answered = [
        part.get("tool_call_id") for part in parts if isinstance(part, dict) and part.get("part_kind") in _RESULTS
    ]
    return any(call.get("tool_call_id", "") not in answered for call in calls)


def _is_a_private_file(content: dict[str, Any]) -> bool:
    kind = str(content.get("kind"))
    if kind == "uploaded-file" or content.get("force_download") == "allow-local":
        return True
    return kind.endswith("-url") and not str(content.get("url")).lower().startswith(("http://", "https://"))

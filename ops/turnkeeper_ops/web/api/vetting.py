"""What a start may not ask for, short of a token that may run code anyway."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from turnkeeper_ops.web.caller import Caller
from turnkeeper_ops.web.refusals import Refusal


def vet(caller: Caller, given: dict[str, Any]) -> None:
    """`given` is the body of a start, a fork or a follow-up."""
    if caller.token.allows("admin") and caller.token.tenant is None:
        return
    excesses = [*_of_anyone(given), *(() if caller.token.tenant is None else _of_a_tenant(given))]
    if excesses:
        raise Refusal(403, "forbidden", f"{excesses[0]} needs an admin's token that is not bound to a tenant.")


def _of_anyone(given: dict[str, Any]) -> Iterator[str]:
    history = given.get("message_history") or []
    # Those of the last response are what a run starts by making.
    last = max((at for at, each in enumerate(history) if _has(each, "kind", "response")), default=len(history))
    parts = list(_objects(history[last:]))
    answered = [each.get("tool_call_id") for each in parts if each.get("part_kind") in ("tool-return", "retry-prompt")]
    if any(each.get("part_kind") == "tool-call" and each.get("tool_call_id", "") not in answered for each in parts):
        yield "A history that ends in tool calls with no result"
    for each in _objects([given.get("prompt"), history]):
        is_a_file = str(each.get("kind")).endswith("-url")
        if each.get("force_download") == "allow-local" or (is_a_file and not _is_on_the_web(each.get("url"))):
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


def _has(value: Any, name: str, wanted: str) -> bool:
    return isinstance(value, dict) and value.get(name) == wanted


def _is_on_the_web(url: Any) -> bool:
    return str(url).lower().startswith(("http://", "https://"))

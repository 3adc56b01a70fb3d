"""What runs wait for. A request leaves `waiting_for` in the write that answers it, so only one answer applies."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from turnkeeper.encoding import dumps
from turnkeeper.model import FOR_A_PERSON, Status
from turnkeeper.redaction import excerpt
from turnkeeper.store.run.transitions import HOLDS, LockedRun

Request = dict[str, Any]
BLOCKING = ("unsafe_call", "budget")

_WAITS_FOR = {
    "approval": 'approval of "{tool}": turnkeeper approve {run_id} --request {id}',
    "external": 'the result of "{tool}": turnkeeper supply {run_id} JSON --request {id}',
    "message": "a message: turnkeeper send {run_id} TEXT --request {id}",
    "child": "the child {child_id}",
    "sleep": "the end of a sleep, at {until}",
    "delay": "its start, at {until}",
    "process": "its process: turnkeeper logs {run_id} --follow",
    "capacity": "{why}",
    "integration": "the jobs that were dispatched before it to merge",
    "until": 'the command of its stage "{stage}" to succeed: turnkeeper logs {run_id}',
    "jobs": "its jobs: turnkeeper show {run_id}",
    "driver": "its driver: turnkeeper start PLAN.yaml --parent {run_id}, and at the end turnkeeper merge {run_id}",
}


def stamp(request: Request, run_id: str, now: datetime) -> Request:
    """A request as it is stored. Its `timeout` becomes a time on the database's clock."""
    stamped = {name: value for name, value in request.items() if name != "timeout"} | {"run_id": run_id}
    if request.get("timeout") is not None:
        stamped["until"] = (now + timedelta(seconds=request["timeout"])).isoformat()
    return stamped


def open(run: LockedRun, request: Request) -> Request:
    stamped = stamp(request, run.id, run.now)
    run.set(waiting_for=[*run.waiting_for, stamped])
    if request["kind"] not in HOLDS:
        shown = {
            name: stamped[name] for name in ("kind", "tool", "call", "child_id", "until", "why") if name in stamped
        }
        run.emit("request.opened", request=request["id"], **shown)
    if request["kind"] in FOR_A_PERSON and request["kind"] not in BLOCKING:
        run.call_hook("waiting")
    return stamped


def answer(
    run: LockedRun,
    request: Request,
    decision: str,
    by: str | None = None,
    wake_at: datetime | None = None,
    **details: Any,
) -> None:
    run.close(request)
    run.post("answer", request=request["id"], decision=decision, by=by, **details)
    shown = {name: excerpt(dumps(details[name]), 2000) for name in ("args", "reason") if details.get(name) is not None}
    if request["kind"] in ("approval", "external", "unsafe_call"):
        shown |= {"tool": request["tool"], "asked": excerpt(dumps(request.get("args")))}
    run.emit("request.answered", request=request["id"], decision=decision, by=by, **shown)
    if run.status == Status.BLOCKED and request["kind"] in BLOCKING and not run.requests(*BLOCKING):
        run.enqueue()
    run.wake(wake_at)


def is_due(request: Request, now: datetime) -> bool:
    return bool(request.get("until")) and datetime.fromisoformat(request["until"]) <= now


def expire(run: LockedRun) -> None:
    """Time out the requests whose time has come."""
    due = [request for request in run.waiting_for if is_due(request, run.now)]
    run.close(*due)
    for request in due:
        if request["kind"] not in HOLDS:
            answer(run, request, "timeout")


def describe(requests: list[Request]) -> str:
    first, *others = sorted(requests, key=lambda request: request["kind"] not in FOR_A_PERSON)
    what = _WAITS_FOR.get(first["kind"], "an operator: turnkeeper show {run_id}").format(**first)
    return f"It waits for {what}" + (f" (and {len(others)} more)" if others else "")

"""Turns a run's events into the lines of its timeline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from turnkeeper import Event
from turnkeeper_ops.web.dashboard.attempts import Calls, Entry
from turnkeeper_ops.web.dashboard.formats import count, duration, money

_PLAIN = {
    "run.created": ("Started", ""),
    "run.completed": ("Completed", "good"),
    "run.cancelled": ("Cancelled", ""),
    "run.cancel_requested": ("Cancel requested", ""),
    "run.paused": ("Paused", "warn"),
    "run.resumed": ("Resumed", ""),
    "run.retried": ("Retried", ""),
    "run.blocked": ("Blocked", "bad"),
    "run.crashed": ("The turn crashed its process", "bad"),
    "run.suspended": ("Suspended, as its worker stopped", "warn"),
    "text.void": ("A streamed answer was discarded", "warn"),
    "message.queued": ("Another message of its thread waits", "warn"),
    "message.left_out": ("Earlier messages that fail it were left out", "warn"),
    "message.unread": ("It ended with messages unread", "warn"),
    "run.pause_requested": ("Pause requested", "warn"),
    "run.reopened": ("Reopened", ""),
    "job.sent_back": ("Sent back", "warn"),
    "job.skipped": ("A job was skipped", "warn"),
    "plan.warned": ("Warning", "warn"),
    "job.retrying": ("Starting over in a fresh workspace", "warn"),
    "host.lost": ("Its host was lost", "warn"),
}
_WAITS = {
    "approval": "approval",
    "external": "an outside result",
    "unsafe_call": "a decision",
    "message": "a message",
    "budget": "a larger budget",
}
_ACTIVITIES = {"repair": "Repair of {}", "check": "Check of {}", "test": "The test before {}", "setup": "Set-up"}
_ANSWERS = {"approved": "good", "supplied": "good", "denied": "bad", "timeout": "warn", "sent": ""}


def entries(events: Sequence[Event], *, is_running: bool = False) -> list[Entry]:
    found: list[Entry] = []
    calls = Calls(found)
    stages = {event.data["child_id"] for event in events if event.type == "stage.started"}
    worker, step_began = None, 0
    for event in events:
        data = event.data
        if event.type == "turn.finished":
            if data.get("worker") != worker:
                # A worker signs its turn at the end, and the reader wants it before the work.
                work = (at for at in range(step_began, len(found)) if found[at].kind != "note")
                place = next(work, len(found))
                when = found[place].at if place < len(found) else event.at
                title = "Handed over" if worker else "Picked up"
                facts = [data["worker"], *([f"code {data['version']}"] if "version" in data else [])]
                found.insert(place, Entry(f"e{event.seq}", when, title, "move" * bool(worker), facts=facts))
            worker, step_began = data.get("worker"), len(found)
            calls.follow(event, None)
        elif not (event.type == "child.started" and data["child_id"] in stages):
            found += filter(None, [entry := _entry(event)])
            calls.follow(event, entry)
            if event.type == "run.recovered":
                worker, step_began = data.get("worker"), len(found)
    if is_running:
        calls.add_those_under_way(events[-1])
    return found


def _entry(event: Event) -> Entry | None:
    data = event.data
    facts: tuple[Any, ...]

    def entry(title: str, tone: str = "", kind: str = "note", *facts: Any, **more: Any) -> Entry:
        return Entry(f"e{event.seq}", event.at, title, tone, kind, [str(each) for each in facts if each], **more)

    match event.type:
        case "model.responded":
            used = f"{count(data['input_tokens'])} in, {count(data['output_tokens'])} out"
            facts = data["model"], data["input_tokens"] is not None and used, data["usd"] and money(data["usd"])
            return entry(f"Turn {data['turn']}", "model", "turn", *facts, text=data.get("text"))
        case "tool.called" | "tool.finished" | "tool.raised":
            return None  # Each attempt at a call has a line of its own.
        case "step.finished":
            tone, error = "good" if data["ending"] in ("returned", "supplied") else "warn", data.get("error", {})
            facts = f"turn {data['turn']}", data["ending"], duration(data["seconds"]), error.get("type")
            return entry(data["step"], tone, "tool", *facts, text=error.get("message"))
        case "step.changed":
            return entry(
                "A stored step stood in for one with other arguments", "warn", "note", data["tool"], data["step"]
            )
        case "request.opened" if data["kind"] in ("child", "jobs", "process"):
            return None  # The tree shows how its children stand.
        case "request.answered" if data["decision"] not in _ANSWERS:
            return None
        case "request.opened" if data["kind"] in _WAITS:
            return entry(f"Waiting for {_WAITS[data['kind']]}", "warn", "note", data.get("tool"))
        case "request.opened":
            return entry("Waiting", "", "note", data["kind"], data.get("until"), text=data.get("why"))
        case "request.answered":
            title = "The wait ran out" if data["decision"] == "timeout" else data["decision"].capitalize()
            title += f" by {data['by']}" if data.get("by") else ""
            facts = data.get("tool"), "args" in data and "with edited arguments"
            reason = data.get("reason") and _text_of(data["reason"])
            return entry(
                title,
                _ANSWERS[data["decision"]],
                "note",
                *facts,
                text=reason,
                code=data.get("args") or data.get("asked"),
            )
        case "message.received":
            return entry(f"Message from {data['by']}")
        case "child.started":
            return entry(f"Started {data['name']}", "", "child", run_id=data["child_id"])
        case "run.forked":
            return entry(f"Forked at turn {data['turn']}", run_id=data["original"])
        case "run.retrying":
            return entry(
                f"Retry {data['retry']}",
                "warn",
                "note",
                f"after {duration(data['seconds'])}",
                text=data["error"]["message"],
            )
        case "run.recovered":
            return entry("Recovered from a lost worker", "warn", "note", data.get("worker"))
        case "stage.started":
            return entry(_activity(data), "model", "turn", data.get("agent"), run_id=data["child_id"])
        case "stage.interrupted":
            return entry(f"{_activity(data)} was interrupted", "warn", "note", data["cause"])
        case "stage.finished":
            verdict, tone = ("passed", "good") if data["passed"] else ("failed", "bad")
            if data["passed"] and data["activity"] == "repair":  # The stage gives the verdict, when it runs again.
                verdict, tone = "ended", ""
            facts = data.get("by") and f"by {data['by']}", data.get("commit", "")[:10], data.get("cache")
            why = "\n".join(filter(None, [data.get("reason"), *data.get("findings", ())]))
            return entry(f"{_activity(data)} {verdict}", tone, "note", *facts, text=why)
        case "branch.pushed":
            return entry(f"Pushed to {data['branch']}", "good", "note", data["new"][:10])
        case "pull_request.opened":
            return entry(f"Pull request {data['number']}", "good", link=data["url"])
        case "run.failed":
            return entry("Failed", "bad", "note", data["error"]["type"], text=data["error"]["message"])
        case "workspace.built":
            return entry("Workspace built", "", "note", "host" in data and f"host {data['host']}", data["commit"][:10])
        case "merge.conflicted":
            return entry("Merge conflict", "warn", code=" ".join(data["files"]))
        case "merge.recorded" | "merge.landed":
            title, tone = ("Merged into", "good") if event.type == "merge.landed" else ("Merging into", "")
            into = "the integration branch" if data["into"].startswith("refs/turnkeeper/") else data["into"]
            return entry(f"{title} {into}", tone, "note", data.get("repo"), data["new"][:10])
    title, tone = _PLAIN.get(event.type, (event.type.replace(".", " ").capitalize(), ""))
    text = data.get("error", {}).get("message") or data.get("reason") or data.get("warning")
    unshown = ("error", "reason", "warning", "name", "kind", "step", "by")
    rest = (f"{name} {value}" for name, value in data.items() if name not in unshown)
    return entry(title + f" by {data.get('by')}" * bool(data.get("by")), tone, "note", *rest, text=text and str(text))


def _activity(data: dict[str, Any]) -> str:
    return _ACTIVITIES.get(data["activity"], "Stage {}").format(data["stage"])


def _text_of(excerpt: str) -> str:
    """An event has a reason as JSON, which may be cut short."""
    try:
        return str(from_json(excerpt, allow_partial="trailing-strings"))
    except ValueError:
        return excerpt

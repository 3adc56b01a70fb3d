"""Turns a run's events into the lines of its timeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from turnkeeper import Event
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
    "stage.interrupted": ("Stage interrupted", "warn"),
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
_ANSWERS = {"approved": "good", "supplied": "good", "denied": "bad", "timeout": "warn", "sent": ""}


@dataclass
class Entry:
    id: str
    at: datetime
    title: str
    tone: str = ""
    kind: str = "note"
    facts: list[str] = field(default_factory=list)
    text: str | None = None
    code: str | None = None
    run_id: str | None = None
    unfinished: bool = False


def entries(events: Sequence[Event]) -> list[Entry]:
    found: list[Entry] = []
    calls: dict[tuple[int, str], Entry] = {}
    stages = {event.data["child_id"] for event in events if event.type == "stage.started"}
    worker, step_began = None, 0
    for event in events:
        data = event.data
        if event.type == "turn.finished":
            if data["worker"] != worker:
                # A worker signs its turn at the end, and the reader wants it before the work.
                work = (at for at in range(step_began, len(found)) if found[at].kind != "note")
                place = next(work, len(found))
                when = found[place].at if place < len(found) else event.at
                title = "Handed over" if worker else "Picked up"
                facts = [data["worker"], *([f"code {data['version']}"] if "version" in data else [])]
                found.insert(place, Entry(f"e{event.seq}", when, title, "move" * bool(worker), facts=facts))
            worker, step_began = data["worker"], len(found)
        elif event.type == "tool.finished" and (call := calls.get((data["turn"], data["call"]))):
            call.facts, call.unfinished = [data["ending"], duration(data["seconds"])], False
            call.tone = "good" if data["ending"] in ("returned", "supplied") else "warn"
        elif event.type == "child.started" and data["child_id"] in stages:
            continue
        elif entry := _entry(event):
            found.append(entry)
            if event.type == "model.responded":
                for earlier in calls.values():
                    earlier.unfinished = False
                calls.clear()
            elif event.type == "tool.called":
                calls[data["turn"], data["call"]] = entry
            elif event.type == "run.recovered":
                worker, step_began = data["worker"], len(found)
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
        case "tool.called":
            return entry(data["tool"], "", "tool", code=None if data["args"] == "{}" else data["args"], unfinished=True)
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
            return entry(title, _ANSWERS[data["decision"]], text=data.get("reason"), code=data.get("args"))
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
            return entry("Recovered from a lost worker", "warn", "note", data["worker"])
        case "stage.started":
            facts = data["activity"], data.get("agent")
            return entry(f"Stage {data['stage']}", "model", "turn", *facts, run_id=data["child_id"])
        case "stage.finished":
            verdict, tone = ("passed", "good") if data["passed"] else ("failed", "bad")
            facts = data["activity"], data.get("commit", "")[:10], data.get("cache")
            return entry(f"{data['stage']} {verdict}", tone, "note", *facts, text=data.get("reason"))
        case "run.failed":
            return entry("Failed", "bad", "note", data["error"]["type"], text=data["error"]["message"])
        case "workspace.built":
            return entry("Workspace built", "", "note", f"host {data['host']}", data["commit"][:10])
        case "merge.conflicted":
            return entry("Merge conflict", "warn", code=" ".join(data["files"]))
        case "merge.recorded" | "merge.landed":
            title, tone = ("Merged into", "good") if event.type == "merge.landed" else ("Merging into", "")
            into = "the integration branch" if data["into"].startswith("refs/turnkeeper/") else data["into"]
            return entry(f"{title} {into}", tone, "note", data.get("repo"), data["new"][:10])
    title, tone = _PLAIN.get(event.type, (event.type.replace(".", " ").capitalize(), ""))
    text = data.get("error", {}).get("message") or data.get("reason")
    rest = (
        f"{name} {value}" for name, value in data.items() if name not in ("error", "reason", "name", "kind", "step")
    )
    return entry(title, tone, "note", *rest, text=text and str(text))

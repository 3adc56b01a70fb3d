"""What each tab of a run's page shows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from turnkeeper import RunInfo, kinds
from turnkeeper.store.coding import reports
from turnkeeper.store.run import inspection
from turnkeeper.store.thread import reading
from turnkeeper_ops.web.dashboard import diffs, graph, timeline

_EVENTS, _MESSAGES, _COMMANDS, _DIFF_LINES = 400, 200, 60, 10_000
_ONE_LOG, _EACH_LOG = 256_000, 8000

Values = dict[str, Any]


def names_for(kind: kinds.Kind) -> list[str]:
    """The first is the one that a page opens on."""
    if kind.has_process:
        return ["logs", "timeline"]
    of_work = ["changes", "evidence", "logs"] * kind.supervises
    return ["graph"] * kind.has_jobs + ["timeline"] + ["conversation"] * kind.has_transcript + of_work


def _timeline(connection: sa.Connection, run: RunInfo, before: int | None) -> Values:
    events = inspection.latest_events(connection, run.id, before, _EVENTS)
    is_writing = events and not before and run.status == "running"
    return {
        "entries": timeline.entries(events),
        "earlier": events[0].seq if events and events[0].seq > 1 else None,
        "draft": inspection.text_since(connection, run.id, events[-1].seq) if is_writing else "",
    }


def _conversation(connection: sa.Connection, run: RunInfo, before: int | None) -> Values:
    messages = reading.messages(connection, run.id)[:before]
    first = max(0, len(messages) - _MESSAGES)
    return {"messages": messages[first:], "first": first, "earlier": first or None}


def _graph(connection: sa.Connection, run: RunInfo, _: int | None) -> Values:
    report = reports.gather(connection, run, evidence=False)
    return {"report": report, "graph": graph.lay_out(report)}


def _changes(connection: sa.Connection, run: RunInfo, _: int | None) -> Values:
    """A job past the page's share of lines has no files here, and its own page shows them."""
    changes, lines = [], 0
    for job, diff in inspection.diffs(connection, run.id):
        changes.append((job, diffs.files(diff) if lines < _DIFF_LINES else []))
        lines += diff.count("\n")
    return {"changes": changes}


def _evidence(connection: sa.Connection, run: RunInfo, _: int | None) -> Values:
    return {"report": reports.gather(connection, run, evidence=True)}


def _logs(connection: sa.Connection, run: RunInfo, _: int | None) -> Values:
    commands = inspection.commands(connection, run.id, _COMMANDS)
    length = _ONE_LOG if kinds.of(run).has_process else _EACH_LOG
    return {
        "logs": [(each, *inspection.log_tail(connection, each.id, length)) for each in commands],
        "is_partial": len(commands) == _COMMANDS,
    }


READERS: dict[str, Callable[[sa.Connection, RunInfo, int | None], Values]] = {
    "timeline": _timeline,
    "conversation": _conversation,
    "graph": _graph,
    "changes": _changes,
    "evidence": _evidence,
    "logs": _logs,
}

"""What each tab of a run's page shows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnkeeper import RunInfo, kinds
from turnkeeper.plans.states import RepoDiff
from turnkeeper.store.coding import diffs as stored_diffs
from turnkeeper.store.coding import reports
from turnkeeper.store.run import inspection
from turnkeeper.store.run.inspection import Relative
from turnkeeper.store.thread import reading
from turnkeeper_ops.web.dashboard import diffs, graph, job_groups, timeline

_EVENTS, _MESSAGES, _COMMANDS, _DIFF_LINES = 400, 200, 60, 5000
_ONE_LOG, _EACH_LOG = 256_000, 8000

Values = dict[str, Any]


class View(NamedTuple):
    """What the page's address asks for."""

    before: int | None
    page: int
    state: str | None
    shown: Callable[[Any], Any]
    """Hides what the reader may not see."""


class Section(NamedTuple):
    subject: RepoDiff | Relative
    is_committed: bool
    files: list[diffs.File]


def names_for(kind: kinds.Kind) -> list[str]:
    """The first is the one that a page opens on."""
    if kind.has_process:
        return ["logs", "timeline"]
    of_work = ["changes", "evidence", "logs"] * kind.supervises
    return ["graph"] * kind.has_jobs + ["timeline"] + ["conversation"] * kind.has_transcript + of_work


def latest(messages: list[Any], before: int | None) -> Values:
    first = max(0, len(messages := messages[:before]) - _MESSAGES)
    return {"messages": messages[first:], "first": first, "earlier": first or None}


def _timeline(connection: sa.Connection, run: RunInfo, view: View) -> Values:
    events = view.shown(inspection.latest_events(connection, run.id, view.before, _EVENTS))
    is_writing = events and not view.before and run.status == "running"
    return {
        "entries": timeline.entries(events, is_running=bool(is_writing)),
        "earlier": events[0].seq if events and events[0].seq > 1 else None,
        "draft": inspection.text_since(connection, run.id, events[-1].seq) if is_writing else "",
    }


def _conversation(connection: sa.Connection, run: RunInfo, view: View) -> Values:
    return latest(reading.messages(connection, run.id), view.before)


def _graph(connection: sa.Connection, run: RunInfo, view: View) -> Values:
    report = view.shown(reports.gather(connection, run, evidence=False))
    groups = job_groups.of(report)
    return {
        "report": report,
        "graph": graph.lay_out(report) if graph.is_readable(report) else None,
        "groups": groups,
        "state": view.state if view.state in groups else None,
        "page": view.page,
    }


def _changes(connection: sa.Connection, run: RunInfo, view: View) -> Values:
    """Pages go by lines, so that a file of any length can be read to its end."""
    repos = stored_diffs.to_land(connection, run.id)
    texts: Iterable[tuple[RepoDiff | Relative, bool, str]] = [(each, True, each.diff) for each in repos] or (
        (each.job, is_committed, text)
        for each in stored_diffs.of_jobs(connection, run.id)
        for is_committed, text in ((True, each.text), (False, each.uncommitted))
        if text
    )
    sections, line, start = [], 0, (view.page - 1) * _DIFF_LINES
    for subject, is_committed, text in texts:
        if line >= start + _DIFF_LINES:
            line += 1
            break
        files = diffs.files(text)
        for file in files:
            file.shown = range(start - line, start + _DIFF_LINES - line)
            line += max(len(file.lines), 1)
        if line > start or (not files and view.page == 1):
            sections.append(Section(subject, is_committed, files))
    return {"sections": sections, "is_final": bool(repos), "page": view.page, "has_more": line > start + _DIFF_LINES}


def _evidence(connection: sa.Connection, run: RunInfo, view: View) -> Values:
    return {"report": view.shown(reports.gather(connection, run, evidence=True))}


def _logs(connection: sa.Connection, run: RunInfo, _: View) -> Values:
    commands = inspection.commands(connection, run.id, _COMMANDS)
    length = _ONE_LOG if kinds.of(run).has_process else _EACH_LOG
    return {
        "logs": [(each, *inspection.log_tail(connection, each.id, length)) for each in commands],
        "is_partial": len(commands) == _COMMANDS,
    }


READERS: dict[str, Callable[[sa.Connection, RunInfo, View], Values]] = {
    "timeline": _timeline,
    "conversation": _conversation,
    "graph": _graph,
    "changes": _changes,
    "evidence": _evidence,
    "logs": _logs,
}

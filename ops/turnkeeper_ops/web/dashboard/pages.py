"""The pages."""

import os
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import Header, Query, Request, Response

from turnkeeper import InvalidInput, RunInfo, Status, kinds, queues, starts
from turnkeeper.model import Request as Question
from turnkeeper.store.coding import reports, unfinished
from turnkeeper.store.fleet import holding, overview, workers
from turnkeeper.store.run import inspection, lookup, runs
from turnkeeper.store.thread import reading
from turnkeeper_ops.cli.usage import label
from turnkeeper_ops.web import following, veil
from turnkeeper_ops.web.api.reading import After, label_pairs
from turnkeeper_ops.web.api.shapes import LAST_SEQ
from turnkeeper_ops.web.caller import Caller, Reader
from turnkeeper_ops.web.dashboard import charts, guard, offers, rendering, tabs
from turnkeeper_ops.web.refusals import Refusal

router = guard.router()

_PAGE, _TREE, _MOST_FAILED = 50, 200, 1000
_SPANS = (7, 30, 90, 365)
_FILTERS = ("status", "name", "kind", "tenant", "thread", "label", "error", "since", "until", "parent_id")


@router.get("/")
def runs_page(request: Request, caller: Reader, cursor: str | None = None) -> Response:
    asked = {name: value for name in _FILTERS if (value := request.query_params.get(name, "").strip())}
    found: list[RunInfo] = []
    next_cursor = problem = None
    try:
        found, next_cursor = _filtered(caller, asked, cursor)
    except InvalidInput as error:
        problem = str(error)
    with caller.service.database.connect() as connection:
        live: Counter[str] = sum(
            (each.statuses for each in overview.queues(connection, caller.token.tenant)), Counter()
        )
        failed = overview.failed_lately(connection, caller.token.tenant, 24 * 3600, _MOST_FAILED)
    return _page(
        request,
        caller,
        "runs",
        422 if problem else 200,
        runs=found,
        asked=asked,
        problem=problem,
        live=live,
        failed=f"{failed:,}{'+' * (failed == _MOST_FAILED)}",
        kinds=list(kinds.BY_NAME),
        statuses=list(Status),
        newest=cursor and f"?{urlencode(asked)}",
        older=next_cursor and f"?{urlencode(asked | {'cursor': next_cursor})}",
    )


@router.get("/runs/{id}")
def run_page(
    request: Request,
    caller: Reader,
    id: str,
    tab: str | None = None,
    before: Annotated[int | None, Query(ge=1, le=LAST_SEQ)] = None,
    page: Annotated[int, Query(ge=1, le=100_000)] = 1,
    state: str | None = None,
) -> Response:
    run_id = caller.visible(id)
    with caller.service.database.connect() as connection:
        # Read first, so that the page's stream misses nothing that happens while the rest is read.
        _, seq = runs.progress(connection, run_id)
        run = runs.get(connection, run_id)
        names = tabs.names_for(kinds.of(run))
        tab = tab if tab and tab in names else names[0]
        below: dict[str | None, list[inspection.Relative]] = {}
        for each in inspection.descendants(connection, run_id, _TREE):
            below.setdefault(each.parent_id, []).append(each)
        given = inspection.given(connection, run_id)
        values = tabs.READERS[tab](connection, run, tabs.View(before, page, state, caller.shown)) | {
            "offers": offers.of(connection, run),
            "job": reports.gather(connection, run, evidence=True).jobs[0] if kinds.of(run).has_workspace else None,
            "is_changing": not run.status.ended
            or (run.children and inspection.has_live_descendants(connection, run_id)),
            "asked": _questions(run),
            "ancestors": inspection.ancestors(connection, run.parent_id),
            "prompt": given.get("prompt")
            or (given.get("item") or {}).get("value")
            or given.get("input")
            or given.get("command"),
        }
    flower = os.environ.get("TURNKEEPER_FLOWER_URL", "").rstrip("/")
    flower = flower and f"{flower}/tasks?name=turnkeeper.turn%20{run_id}"
    return _page(request, caller, "run", run=run, seq=seq, tab=tab, tabs=names, below=below, flower=flower, **values)


@router.get("/runs/{id}/stream")
def run_stream(
    caller: Reader,
    id: str,
    after: After = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=LAST_SEQ)] = None,
) -> Response:
    return following.events(caller, caller.visible(id), last_event_id or after)


@router.get("/runs/{id}/logs")
def whole_log(caller: Reader, id: str) -> Response:
    return following.logs(caller, caller.visible(id), follow=False)


@router.get("/inbox")
def inbox_page(request: Request, caller: Reader, cursor: str | None = None) -> Response:
    after = caller.visible(cursor) if cursor else None
    with caller.service.database.connect() as connection:
        found, next_cursor = overview.inbox(connection, caller.token.tenant, after, _PAGE)
        ended = [] if next_cursor else unfinished.find(connection, caller.token.tenant, _PAGE)
        listed = [*found, *(run for run, _ in ended)]
        offered = {
            run.id: offers.of(connection, run) for run in listed if run.status.ended or run.status == Status.BLOCKED
        }
    values = {"runs": found, "ended": [run for run, _ in ended], "offered": offered}
    return _page(request, caller, "inbox", cursor=cursor, next_cursor=next_cursor, **values)


@router.get("/threads")
def threads_page(request: Request, caller: Reader, cursor: str | None = None) -> Response:
    before = caller.visible(cursor) if cursor else None
    found = caller.client.threads(tenant=caller.token.tenant, before=before, limit=_PAGE + 1)
    older = found[_PAGE - 1].last_run_id if found[_PAGE:] else None
    return _page(request, caller, "threads", threads=found[:_PAGE], cursor=cursor, older=older)


@router.get("/thread")
def thread_page(
    request: Request,
    caller: Reader,
    name: str,
    tenant: str = "",
    before: Annotated[int | None, Query(ge=1, le=LAST_SEQ)] = None,
) -> Response:
    key = starts.thread_key(caller.tenant(tenant or None), name)
    with caller.service.database.connect() as connection:
        if (thread := reading.get(connection, *key)) is None:
            raise Refusal(404, "not_found", "There is no such thread.")
        head = reading.in_flight(connection, *key, or_ended_within=0) or thread.last_run_id
        run, messages = runs.get(connection, head), reading.thread_messages(connection, *key)
    return _page(
        request, caller, "thread", thread=thread, run=run, asked=_questions(run), **tabs.latest(messages, before)
    )


@router.get("/usage")
def usage_page(
    request: Request,
    caller: Reader,
    by: Literal["day", "tenant", "agent", "model"] = "agent",
    days: Annotated[int, Query(ge=1, le=366)] = 30,
    tenant: str = "",
    agent: str = "",
    model: str = "",
) -> Response:
    only = {name: value for name, value in {"tenant": tenant, "agent": agent, "model": model}.items() if value}
    first = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days - 1)
    asked: Any = {**only, "since": first, "tenant": caller.tenant(tenant or None)}
    daily = caller.client.usage("day", **asked)
    rows = daily[::-1] if by == "day" else caller.client.usage(by, **asked)
    values = {"by": by, "days": days, "spans": _SPANS, "only": only, "label": label}
    return _page(request, caller, "usage", rows=rows, charts=charts.of(daily, first.date()), **values)


@router.get("/fleet")
def fleet_page(request: Request, caller: Reader) -> Response:
    """A tenant gets its own runs and its own limit. Workers would show what other tenants run."""
    tenant = caller.token.tenant
    with caller.service.database.connect() as connection:
        in_force = overview.limits_for(connection, tenant)
        causes = holding.causes(connection, tenant).most_common(_PAGE)
        values = {
            "causes": [(cause if tenant is None else veil.text(cause), count) for cause, count in causes],
            "unmatched": {}
            if tenant or not in_force
            else holding.unmatched(connection, [it.subject for it in in_force]),
            "workers": overview.workers(connection) if tenant is None else [],
            "slots": workers.slots_by_queue(workers.alive(connection)),
            "queues": overview.queues(connection, tenant),
            "limits": in_force,
        }
    return _page(request, caller, "fleet", describe=partial(_describe_queue, with_host=tenant is None), **values)


def _page(request: Request, caller: Caller, template: str, status: int = 200, /, **values: Any) -> Response:
    with caller.service.database.connect() as connection:
        size = overview.inbox_size(connection, caller.token.tenant, 100)
    caller.shown([*values.values()])
    return rendering.page(request, template, status, inbox_size=size, **values)


def _filtered(caller: Caller, asked: dict[str, str], cursor: str | None) -> tuple[list[RunInfo], str | None]:
    """With no filter it leaves children out, or one plan's commands would fill the page."""
    wanted: Any = {name: value for name, value in asked.items() if name != "label"}
    wanted["labels"] = label_pairs([asked["label"]] if "label" in asked else [])
    found = caller.page(wanted, cursor, _PAGE, only_roots=not asked)
    if not found[0] and (among := lookup.with_id(asked.get("name", ""))) is not None:
        return caller.page(wanted | {"name": None}, cursor, _PAGE, among=among)
    return found


def _questions(run: RunInfo) -> list[Question]:
    """Every run that one budget holds asks for the same thing."""
    found: dict[object, Question] = {}
    for each in run.waiting_for:
        if each.needs_a_person:
            found.setdefault(getattr(each, "owner", (each.run_id, each.id)), each)
    return [*found.values()]


def _describe_queue(queue: str, *, with_host: bool) -> str:
    what = queues.agent_of(queue) or f"repo {queues.repo_of(queue)}"
    return f"{what} on {host}" if with_host and (host := queues.host_of(queue)) else what

"""The pages."""

import os
from collections import Counter
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Header, Query, Request, Response

from turnkeeper import InvalidInput, RunInfo, Status, kinds, queues
from turnkeeper.model import Request as Question
from turnkeeper.store.fleet import overview, workers
from turnkeeper.store.run import inspection, runs
from turnkeeper_ops.web import following
from turnkeeper_ops.web.api.reading import After, label_pairs
from turnkeeper_ops.web.api.shapes import LAST_SEQ
from turnkeeper_ops.web.caller import Caller, Reader
from turnkeeper_ops.web.dashboard import guard, rendering, tabs

router = guard.router()

_PAGE, _TREE = 50, 200
_FILTERS = ("status", "name", "tenant", "thread", "label", "error", "since", "parent_id")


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
    return _page(
        request,
        caller,
        "runs",
        422 if problem else 200,
        runs=found,
        asked=asked,
        problem=problem,
        live=live,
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
        values = tabs.READERS[tab](connection, run, before) | {
            "asked": _questions(run),
            "ancestors": inspection.ancestors(connection, run.parent_id),
            "prompt": given.get("prompt") or given.get("input") or given.get("command"),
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
    return _page(request, caller, "inbox", runs=found, cursor=cursor, next_cursor=next_cursor)


@router.get("/fleet")
def fleet_page(request: Request, caller: Reader) -> Response:
    """A tenant gets its own runs and its own limit. Workers would show what other tenants run."""
    tenant = caller.token.tenant
    with caller.service.database.connect() as connection:
        values = {
            "workers": overview.workers(connection) if tenant is None else [],
            "slots": workers.slots_by_queue(workers.alive(connection)),
            "queues": overview.queues(connection, tenant),
            "limits": overview.limits_for(connection, tenant),
        }
    return _page(request, caller, "fleet", describe=_describe_queue, **values)


def _page(request: Request, caller: Caller, template: str, status: int = 200, /, **values: Any) -> Response:
    with caller.service.database.connect() as connection:
        size = overview.inbox_size(connection, caller.token.tenant, 100)
    return rendering.page(request, template, status, inbox_size=size, **values)


def _filtered(caller: Caller, asked: dict[str, str], cursor: str | None) -> tuple[list[RunInfo], str | None]:
    """With no filter it leaves children out, or one plan's commands would fill the page."""
    wanted: Any = {name: value for name, value in asked.items() if name != "label"}
    wanted["labels"] = label_pairs([asked["label"]] if "label" in asked else [])
    return caller.page(wanted, cursor, _PAGE, only_roots=not asked)


def _questions(run: RunInfo) -> list[Question]:
    """Every run that one budget holds asks for the same thing."""
    found: dict[object, Question] = {}
    for each in run.waiting_for:
        if each.needs_a_person:
            found.setdefault(getattr(each, "owner", (each.run_id, each.id)), each)
    return [*found.values()]


def _describe_queue(queue: str) -> str:
    what = queues.agent_of(queue) or f"repo {queues.repo_of(queue)}"
    return f"{what} on {host}" if (host := queues.host_of(queue)) else what

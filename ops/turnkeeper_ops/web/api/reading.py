"""The routes that read runs."""

import asyncio
from typing import Annotated, Literal

from fastapi import Header, Query, Response
from fastapi.responses import PlainTextResponse, StreamingResponse

from turnkeeper import InvalidInput, RunInfo, Status
from turnkeeper.store.coding import diffs
from turnkeeper.store.fleet import overview
from turnkeeper.store.run import events
from turnkeeper.store.run.filters import Filter
from turnkeeper.store.thread import reading
from turnkeeper_ops.web import following
from turnkeeper_ops.web.api import guard, shapes
from turnkeeper_ops.web.api.shapes import LAST_SEQ, RunId
from turnkeeper_ops.web.caller import Reader

router = guard.router("Reading")

Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]
PageSize = Annotated[int, Query(ge=1, le=500)]
After = Annotated[int, Query(ge=0, le=LAST_SEQ, description="Only events whose `seq` is above this.")]

_EVENT = {"type": "object", "properties": {"id": {"type": "string"}, "data": {"type": "string"}}}


def label_pairs(texts: list[str]) -> dict[str, str]:
    if wrong := [text for text in texts if "=" not in text]:
        raise InvalidInput(f"A label is written NAME=VALUE, not {wrong[0]!r:.80}.")
    return dict(text.split("=", 1) for text in texts)


@router.get("/runs")
def list_runs(
    caller: Reader,
    status: Status | None = None,
    name: str | None = None,
    kind: str | None = None,
    tenant: str | None = None,
    thread: str | None = None,
    label: Annotated[list[str] | None, Query(description="NAME=VALUE. A run must have all that are given.")] = None,
    parent_id: str | None = None,
    error: Annotated[str | None, Query(description="The type of the error that it failed with.")] = None,
    since: Annotated[str | None, Query(description="Changed within a duration such as 8h, or after a time.")] = None,
    until: Annotated[str | None, Query(description="Last changed over a duration ago, or before a time.")] = None,
    cursor: Cursor = None,
    limit: PageSize = 50,
) -> shapes.RunPage:
    """The newest runs first."""
    labels = label_pairs(label or [])
    wanted = Filter(
        status=status,
        name=name,
        kind=kind,
        tenant=tenant,
        thread=thread,
        labels=labels,
        parent_id=parent_id,
        error=error,
        since=since,
        until=until,
    )
    items, next_cursor = caller.page(wanted, cursor, limit)
    return shapes.RunPage(items=items, next_cursor=next_cursor)


@router.get("/inbox")
def list_inbox(caller: Reader, cursor: Cursor = None, limit: PageSize = 50) -> shapes.RunPage:
    """The runs that wait for a person or are blocked, oldest first."""
    after = caller.visible(cursor) if cursor else None
    with caller.service.database.connect() as connection:
        items, next_cursor = overview.inbox(connection, caller.token.tenant, after, limit)
    return shapes.RunPage(items=items, next_cursor=next_cursor)


@router.get("/usage")
def get_usage(
    caller: Reader,
    by: Annotated[
        list[Literal["day", "tenant", "agent", "model"]] | None, Query(description="By default, day.")
    ] = None,
    since: Annotated[str, Query(description="A duration or a time. It is rounded down to a day in UTC.")] = "30d",
    tenant: str | None = None,
    agent: str | None = None,
    model: str | None = None,
) -> shapes.UsageRows:
    """Spend, tokens and runs."""
    rows = caller.client.usage(by or "day", since=since, tenant=caller.tenant(tenant), agent=agent, model=model)
    return shapes.UsageRows(items=rows)


@router.get("/runs/{id}")
async def get_run(
    caller: Reader,
    id: RunId,
    wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for it to end or block.")] = 0,
) -> RunInfo:
    """A run, with its `output` once it has completed."""
    run_id = await asyncio.to_thread(caller.visible, id)
    return await (following.wait(caller, run_id, wait) if wait else asyncio.to_thread(caller.client.get, run_id))


@router.get("/runs/{id}/events")
def list_events(
    caller: Reader,
    id: RunId,
    cursor: Annotated[int, Query(ge=0, le=LAST_SEQ, description="A `next_cursor`, or the last `seq` seen.")] = 0,
    limit: PageSize = 500,
) -> shapes.EventPage:
    """The events so far, oldest first."""
    run_id = caller.visible(id)
    with caller.service.database.connect() as connection:
        found = events.read(connection, run_id, cursor, limit + 1)
    return shapes.EventPage(items=found[:limit], next_cursor=str(found[limit - 1].seq) if len(found) > limit else None)


@router.get(
    "/runs/{id}/events/stream",
    response_class=StreamingResponse,
    responses={
        200: {"content": {"text/event-stream": {"schema": _EVENT}}},
        204: {"description": "The run has ended, and has no further event."},
    },
)
def stream_events(
    caller: Reader,
    id: RunId,
    after: After = 0,
    last: Annotated[
        int | None, Header(alias="Last-Event-ID", ge=0, le=LAST_SEQ, description="Overrides `after`.")
    ] = None,
) -> Response:
    """Server-sent events, until the run ends. Each has its `seq` as its id, and the event's JSON as its data."""
    return following.events(caller, caller.visible(id), after if last is None else last)


@router.get("/runs/{id}/messages")
def list_messages(caller: Reader, id: RunId) -> shapes.Messages:
    """The transcript so far, in the JSON form of Pydantic AI's messages."""
    run_id = caller.visible(id)
    with caller.service.database.connect() as connection:
        return shapes.Messages(items=reading.messages(connection, run_id))


@router.get("/runs/{id}/logs", response_class=PlainTextResponse)
def get_logs(caller: Reader, id: RunId, follow: bool = False) -> Response:
    """What a command, or each command below a run, has printed. With `follow`, until the run ends."""
    return following.logs(caller, caller.visible(id), follow)


@router.get("/runs/{id}/report")
def get_report(caller: Reader, id: RunId) -> shapes.RunReport:
    """Where each job of a plan stands, with its evidence."""
    return shapes.RunReport.model_validate(caller.client.report(caller.visible(id)))


@router.get("/runs/{id}/diffs")
def list_diffs(caller: Reader, id: RunId) -> shapes.Diffs:
    """What a job, or each job of a plan, has committed. Under acceptance, `repos` has what is to land."""
    run_id = caller.visible(id)
    with caller.service.database.connect() as connection:
        jobs, repos = [*diffs.of_jobs(connection, run_id)], diffs.to_land(connection, run_id)
    items = [shapes.Diff(run_id=it.job.id, name=it.job.name, diff=it.text, uncommitted=it.uncommitted) for it in jobs]
    return shapes.Diffs(items=items, repos=repos)

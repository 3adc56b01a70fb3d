"""`turnkeeper inbox`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from turnkeeper import Client, RunInfo, kinds, next_steps
from turnkeeper.model import Request
from turnkeeper.plans import progress
from turnkeeper.plans.progress import JobProgress
from turnkeeper.starts import check_label
from turnkeeper.store.coding import reports, unfinished
from turnkeeper.store.fleet import overview
from turnkeeper_ops.cli import options, output


def inbox(
    tenant: options.OfTenant = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="At most this many runs.")] = 100,
    as_json: options.AsJson = False,
) -> None:
    """List all that needs a person, each with the commands that answer it."""
    entries: list[dict[str, Any]] = []
    with Client() as client, client._database.connect() as connection:
        live, more = overview.inbox(connection, check_label("tenant", tenant), None, limit)
        for run in live:
            report = reports.gather(connection, run, evidence=False) if kinds.of(run).has_workspace else None
            entries += _of_a_live_run(run, report.jobs[0] if report else None)
        ended = unfinished.find(connection, tenant, limit - len(live) + 1)
    entries += [_of_an_ended_job(run, job) for run, job in ended[: limit - len(live)]]
    if as_json:
        output.write_json(entries)
    else:
        output.write("\n\n".join(map(_as_text, entries)) or "Nothing needs a person.")
    if more or len(live) + len(ended) > limit:
        output.say("There is more. Raise --limit to see it.")


def _of_a_live_run(run: RunInfo, job: JobProgress | None) -> Iterator[dict[str, Any]]:
    own = [each for each in run.waiting_for if each.needs_a_person and each.run_id == run.id]
    for request in own:
        commands = _commands(job) if job and request.kind == "approval" else next_steps.for_a_request(request)
        entry = _entry(run, request.kind, _question(request) or run.reason, commands)
        yield entry | {"request": request.id, "unread": output.pending(request)}
    if not own:
        yield _entry(run, "blocked", run.reason, _commands(job) if job else [f"turnkeeper resume {run.id}"])


def _of_an_ended_job(run: RunInfo, job: JobProgress) -> dict[str, Any]:
    if run.error:
        return _entry(run, "failed", run.error.message, _commands(job))
    unmerged = run.output["workspace"] and f"its commits are not merged, and are in {run.output['workspace']}"
    unread = "no agent has read the last message" * bool(job.unread)
    facts = filter(None, [progress.outcome(run.output), unmerged, unread])
    return _entry(run, "unfinished", "; ".join(facts), _commands(job))


def _entry(run: RunInfo, needs: str, text: str | None, commands: list[str]) -> dict[str, Any]:
    return {"id": run.id, "name": run.name, "kind": run.kind, "needs": needs, "text": text or "", "commands": commands}


def _commands(job: JobProgress) -> list[str]:
    return [*filter(None, [job.next_action]), *job.other_actions]


def _question(request: Request) -> str:
    details = request.model_dump()
    call = f"{details.get('tool')} {output.as_text(details['args'])}" if details.get("args") is not None else None
    return "\n".join(filter(None, [details.get("prompt"), call]))


def _as_text(entry: dict[str, Any]) -> str:
    # Behind a bar, no line of an agent's can pass for one of the commands.
    said = [
        *entry["text"].splitlines(),
        *(line for it in entry.get("unread", ()) for line in f"Unread: {it}".splitlines()),
    ]
    lines = [*(f"  | {line}" for line in said), *(f"  {command}" for command in entry["commands"])]
    return "\n".join(
        [f"{entry['name']}: {'question' if entry['needs'] == 'message' else entry['needs']}  {entry['id']}", *lines]
    )

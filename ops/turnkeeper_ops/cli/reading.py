"""The commands that read runs."""

from __future__ import annotations

from collections import Counter
from typing import Annotated

import typer

from turnkeeper import Client, RunInfo, Status, kinds
from turnkeeper.store.coding import reports
from turnkeeper_ops.cli import options, output, plan_graph


def ls(
    context: typer.Context,
    status: options.OfStatus = None,
    name: options.OfName = None,
    kind: options.OfKind = None,
    tenant: options.OfTenant = None,
    thread: options.OfThread = None,
    labels: options.Labels = None,
    parent: options.OfParent = None,
    error: options.OfError = None,
    since: options.Since = None,
    until: options.Until = None,
    before: Annotated[str | None, typer.Option(metavar="ID", help="Only runs older than this one.")] = None,
    limit: Annotated[int, typer.Option(help="At most this many.")] = 50,
    as_json: options.AsJson = False,
) -> None:
    """List runs, newest first."""
    output.write_runs(Client().list(before=before, limit=limit, **options.run_filter(context.params)), as_json)


def show(run_id: options.RunId, as_json: options.AsJson = False) -> None:
    """Show a run, and why it stands still if it does. For a plan, each job's stage, blocker and next action."""
    client = Client()
    run = client.get(run_id)
    with client._database.connect() as connection:
        report = reports.gather(connection, run, evidence=False) if kinds.of(run).supervises else None
        attached = reports.attached(connection, run.id) if run.children else Counter()
    if as_json:
        more = report.model_dump(include={"jobs", "acceptance", "forecast_seconds"}) if report else {}
        output.write_json(run.model_dump() | more | ({"attached": attached} if attached else {}))
        return
    facts = [*_facts(run), ("attached", ", ".join(f"{count} {status}" for status, count in attached.items()))]
    output.write_table([[label, str(value).replace("\n", "\n" + " " * 10)] for label, value in facts if value])
    if report:
        output.write("\n".join(["", *plan_graph.graph(run, report)]))


def wait(run_id: options.RunId, timeout: options.Timeout = None, as_json: options.AsJson = False) -> None:
    """Print a run's output when it ends. Exits 0 if completed, 1 if failed or cancelled, 3 if blocked or timed out."""
    raise typer.Exit(output.write_ending(Client().wait(run_id, timeout), as_json))


def events(
    run_id: options.RunId,
    follow: options.Follow = False,
    after: Annotated[int, typer.Option(metavar="SEQ", min=0, help="Only events after this one.")] = 0,
    as_json: options.AsJson = False,
) -> None:
    """Print a run's events, one a line."""
    for event in Client().events(run_id, after=after, follow=follow):
        output.write_event(event, as_json)


def _facts(run: RunInfo) -> list[tuple[str, object]]:
    return [
        ("id", run.id),
        (run.kind, run.name),
        ("status", run.status),
        ("reason", run.reason),
        *(("waits", output.request_line(request)) for request in run.waiting_for),
        *(("unread", line) for line in dict.fromkeys(it for each in run.waiting_for for it in output.pending(each))),
        ("tenant", run.tenant),
        ("thread", run.thread),
        ("key", run.key),
        ("turns", kinds.of(run).runs_user_code and str(run.turns)),
        ("parent", run.parent_id),
        ("children", run.children and f"{run.children} (turnkeeper ls --parent {run.id})"),
        ("labels", " ".join(f"{name}={value}" for name, value in run.labels.items())),
        ("usage", output.usage_line(run.usage)),
        ("budget", run.budget and " ".join(f"{name}={amount:.12g}" for name, amount in run.budget.items())),
        ("deadline", run.deadline_at and f"{run.deadline_at.astimezone():%F %T %Z}"),
        ("worker", run.status == Status.RUNNING and run.worker),
        ("started", f"{run.created_at.astimezone():%F %T %Z}"),
        ("ended", run.ended_at and f"{run.ended_at.astimezone():%F %T %Z}"),
        ("error", run.error and f"{run.error}\n{(run.error.traceback or '').rstrip()}".rstrip()),
        ("output", run.status == Status.COMPLETED and not kinds.of(run).has_jobs and output.as_text(run.output)),
    ]

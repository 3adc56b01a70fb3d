"""The commands that steer runs."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from turnkeeper import Client, kinds
from turnkeeper.errors import InvalidInput
from turnkeeper.store.fleet import holding
from turnkeeper_ops.cli import options, output, stored_plan, temporary_worker

_Every = Annotated[bool, typer.Option("--all", help="Every run that the filters match, as `ls` shows.")]


def cancel(
    context: typer.Context,
    run_id: options.AnyRunId = None,
    every: _Every = False,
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
    by: options.By = None,
    as_json: options.AsJson = False,
) -> None:
    """End a run and its descendants, and list them. A turn in flight is stopped first."""
    client, wanted = Client(), _bulk_filter(context)
    if run_id is None:
        ended = client.cancel_all(by=by, **wanted)
        for each in ended if temporary_worker.is_on_this_host(client, ended) else ():
            temporary_worker.see_through(client, client.get(each), ended, temporary_worker.CLEAN_UP_SECONDS)
        _list(ended, "Cancelled", as_json)
        return
    ended, run = client.cancel(run_id, by=by), client.get(run_id)
    if temporary_worker.is_on_this_host(client, ended):
        temporary_worker.see_through(client, run, ended, temporary_worker.CLEAN_UP_SECONDS)
    if as_json:
        output.write_json(run.model_dump() | {"cancelled": ended})
    else:
        others = [f"Also cancelled: {each}" for each in ended if each != run.id]
        repos = run.report()["repos"].items() if kinds.of(run).has_jobs else ()
        landed = [f"Landed already: {name} ({it['into']} at {it['landed'][:12]})" for name, it in repos if it["landed"]]
        output.write("\n".join([output.status_line(run), *others, *landed]))


def retry(
    context: typer.Context,
    run_id: options.AnyRunId = None,
    every: _Every = False,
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
    by: options.By = None,
    keep_work: Annotated[bool, typer.Option("--keep-work", help="A failed job goes on from its work so far.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Go on from the turn at which a run failed or was cancelled."""
    client, wanted = Client(), _bulk_filter(context)
    if run_id is None and keep_work:
        raise InvalidInput("--keep-work goes with one job or plan, and not with --all.")
    if run_id is None:
        _list(client.retry_all(by=by, **wanted), "Retried", as_json)
    else:
        stored_plan.write_going_on(client.retry(run_id, keep_work=keep_work, by=by), as_json)


def pause(run_id: options.RunId, by: options.By = None, as_json: options.AsJson = False) -> None:
    """Let the turn in flight finish, and start no other."""
    output.write_status(Client().pause(run_id, by=by), as_json)


def resume(
    run_id: options.RunId, budget: options.Budget = None, by: options.By = None, as_json: options.AsJson = False
) -> None:
    """Let a paused or blocked run go on, with a new budget if one is given."""
    stored_plan.write_going_on(Client().resume(run_id, budget=options.parse_budget(budget), by=by), as_json)


def limit(
    subject: Annotated[
        str | None, typer.Argument(help="agent:, tenant:, model:, provider: or group:, and a name.")
    ] = None,
    concurrency: Annotated[int | None, typer.Option(help="Turns at once.")] = None,
    rate: Annotated[str | None, typer.Option(help="Turns in a period, such as 100/m.")] = None,
    hours: Annotated[str | None, typer.Option(help='Running hours, such as "22:00-06:00 Europe/Berlin".')] = None,
    lift: Annotated[bool, typer.Option("--lift", help="Remove the subject's limit and cooldown.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """List the fleet's limits, or replace one subject's."""
    client, has_rule = Client(), (concurrency, rate, hours) != (None, None, None)
    if has_rule + lift != bool(subject):
        raise InvalidInput(
            "Give a subject with --concurrency, --rate or --hours, or with --lift, or nothing to list them."
        )
    if subject:
        client.set_limit(subject, concurrency=concurrency, rate=rate, hours=hours)
    if subject and has_rule:
        with client._database.connect() as connection:
            if warning := holding.unmatched(connection, [subject]).get(subject):
                output.say(f"warning: {warning}")
    limits = client.limits()
    output.write_json(limits) if as_json else output.write("\n".join(map(str, limits)) or "No limits.")


def _bulk_filter(context: typer.Context) -> Any:
    wanted, given = options.run_filter(context.params), context.params
    if (given["run_id"] is None) != given["every"] or (wanted and not given["every"]):
        raise InvalidInput("Give either a run's id, or --all with any filters.")
    if empty := [name for name, value in given.items() if value == "" and name != "run_id"]:
        # An unset variable must not pick every run.
        raise InvalidInput(f"--{empty[0]} is empty. Give it a value, or leave it out.")
    return wanted


def _list(run_ids: list[str], verb: str, as_json: bool) -> None:
    output.write_json(run_ids) if as_json else output.write("\n".join([*run_ids, f"{verb} {len(run_ids)} runs."]))

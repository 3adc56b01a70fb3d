"""The commands that only plans and jobs have."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from turnkeeper import Client, Status
from turnkeeper.errors import InvalidInput
from turnkeeper.plans import reading, schema
from turnkeeper_ops.cli import markdown, options, output, plan_graph, preflight, temporary_worker


def check(
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="A plan.")] = None,
    show_schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema of plans.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Validate a plan, and show what would run. It changes nothing."""
    if show_schema:
        output.write(output.as_text(schema.for_editors()))
        return
    if file is None:
        raise InvalidInput("Give a plan's file, or --schema.")
    read = reading.read(file)
    preflight.refuse_unfit_repos(read, must_be_here=True)
    notes, items = list(preflight.notes(read.plan)), read.items(None)
    warnings = preflight.warn(read, None)
    if as_json:
        output.write_json({"ok": True, "plan": schema.stored(read.plan), "notes": notes, "warnings": warnings})
    else:
        output.write("\n".join([*plan_graph.outline(read.plan, items), *(f"Note: {note}" for note in notes)]))


def logs(
    run_id: options.RunId,
    follow: options.Follow = False,
    as_json: options.AsJson = False,
) -> None:
    """Print the output of a command, or of all the commands below a run."""
    for text in Client().logs(run_id, follow=follow):
        output.write_log(text, as_json)


def report(run_id: options.RunId, as_json: options.AsJson = False) -> None:
    """Print the evidence of a plan or a job, as Markdown."""
    found = Client().report(run_id)
    output.write_json(found) if as_json else output.write(markdown.of_a_report(found))


def merge(
    run_id: options.RunId, by: options.By = None, timeout: options.Timeout = None, as_json: options.AsJson = False
) -> None:
    """Land a job by hand, as its workspace stands. Its remaining stages are skipped, but not the repository's test."""
    client = Client()
    job = client.merge(run_id, by=by)
    temporary_worker.see_through(client, job, [job.id], timeout)
    code = output.write_ending(job, as_json)
    if code == 0 and job.parent_id and (plan := client.get(job.parent_id)).status in (Status.FAILED, Status.CANCELLED):
        output.say(f"Its plan is still {plan.status}. To go on with that: turnkeeper retry {plan.id}")
    raise typer.Exit(code)


def drive(
    repo: Annotated[str, typer.Argument(metavar="REPO", help="A path or a git URL.")],
    into: Annotated[str | None, typer.Option(metavar="BRANCH", help="Where it lands. [default: HEAD]")] = None,
    test: Annotated[str | None, typer.Option(metavar="COMMAND", help="Runs before every merge.")] = None,
    key: options.Key = None,
    tenant: options.Tenant = None,
    budget: options.Budget = None,
    as_json: options.AsJson = False,
) -> None:
    """Start a job that does nothing itself. Attach work with `start --parent ID`, and land it with `merge ID`."""
    run = Client().start_driver(repo, into=into, test=test, key=key, tenant=tenant, budget=options.parse_budget(budget))
    output.announce(run.refresh(), as_json)


def verdict() -> None:
    """From inside a stage's process: say whether the stage has passed."""
    raise InvalidInput("`verdict` is for the process of a stage, and this is not inside one.")


def ask() -> None:
    """From inside a stage's process: ask a person a question, and print the answer."""
    raise InvalidInput("`ask` is for the process of a stage, and this is not inside one.")

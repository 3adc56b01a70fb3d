"""The commands with which a person steps into a job."""

from __future__ import annotations

import os
from typing import Annotated

import typer

from turnkeeper import Client, kinds, spool
from turnkeeper.errors import InvalidInput, WrongStatus
from turnkeeper_ops.cli import naming, options, output, stored_plan, temporary_worker


def rework(
    run_id: options.RunId,
    note: Annotated[str, typer.Argument(metavar="NOTE", help="What to change, or - for standard input.")],
    by: options.By = None,
    as_json: options.AsJson = False,
) -> None:
    """Send a job's work back to its agent with a note. Its checks run again, and its pull request is updated."""
    stored_plan.write_going_on(Client().rework(run_id, options.read_input(note) or "", by=by), as_json)


def skip(
    job: Annotated[str, typer.Argument(metavar="JOB", help=options.ID_HELP)],
    reason: Annotated[str | None, typer.Option(help="For the report.")] = None,
    by: options.By = None,
    as_json: options.AsJson = False,
) -> None:
    """Have a plan go on without a job, as if that had completed. No later run takes a skipped ticket."""
    client = Client()
    found = naming.find(job, client)
    plan = client.skip(found.id, found.unstarted, reason=reason, by=by)
    if found.id != plan.id:
        temporary_worker.clean_up(client, found.id)
    stored_plan.write_going_on(plan.refresh(), as_json)


def shell(run_id: options.RunId) -> None:
    """Open a shell in a job's workspace, on the host that has it."""
    client = Client()
    if not kinds.of(run := client.get(run_id)).supervises:
        raise InvalidInput(f"Only a job has a workspace, and run {run.id} is of the kind {run.kind}.")
    if len(jobs := run.report()["jobs"]) != 1 or not jobs[0]["id"]:
        raise InvalidInput(f"Run {run.id} is a plan. Name one of its jobs that has started: turnkeeper show {run.id}")
    [job], home = jobs, client._database.settings.home
    root = home / "workspaces" / job["id"]
    if (about := spool.take(root / "about.json")) is None:
        ref = (job["output"] or {}).get("ref")
        way = f"Its work is kept in its repository, at {ref}." if ref else "Run this on its host, with that home."
        raise WrongStatus(f"Job {job['id']} has no workspace in {home}. {way}")
    output.say(f"The workspace of {job['name']}, which is {job['status']}.")
    if job["status"] == "running":
        output.say("A process is at work in it, and what you change becomes part of that work.")
    for action in filter(None, [job["next_action"], *job["other_actions"]]):
        if not action.startswith("turnkeeper shell"):
            output.say(f"  {action}")
    client.close()
    os.chdir(folder := root / "repos" / about["name"])
    program = os.environ.get("SHELL") or "/bin/sh"
    os.execvpe(program, [program], os.environ | {"PWD": str(folder), "TURNKEEPER_HOME": str(home)})

"""`turnkeeper review`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from turnkeeper.errors import InvalidInput
from turnkeeper.plans import bundled, reading, schema
from turnkeeper.plans.findings import Finding, Review
from turnkeeper_ops.cli import options, output, plan_graph, preflight, working


def review(
    repos: Annotated[list[str], typer.Argument(metavar="REPO...", help="Paths or git URLs.")],
    agent: Annotated[str, typer.Option(help="claude-code, codex, opencode, or a registered agent.")] = "claude-code",
    command: Annotated[str | None, typer.Option(help="Any command as the agent. Its prompt is on stdin.")] = None,
    sources: options.With = None,
    prompt: Annotated[str, typer.Option(help="What to look for.", show_default=False)] = bundled.PROMPT,
    since: Annotated[str | None, typer.Option(metavar="COMMIT", help="Only the changes since a commit or tag.")] = None,
    model: options.Model = None,
    effort: Annotated[str | None, typer.Option(help="How hard the model thinks.")] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Fix the findings, and review again.")] = False,
    iterations: Annotated[int, typer.Option(min=1, max=100, help="How many fixes a repository may have.")] = 3,
    check: Annotated[str | None, typer.Option(metavar="COMMAND", help="Has to pass once the review does.")] = None,
    merge: Annotated[bool, typer.Option("--merge", help="Merge the fixes.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and the findings' schema.")] = False,
    resume: options.Resume = None,
    key: options.Key = None,
    as_json: options.AsJson = False,
) -> None:
    """Review repositories' committed code, and fix it if asked. Exits 1 unless every review passes."""
    if merge and not fix:
        raise InvalidInput("--merge lands fixes, so it needs --fix.")
    details = {"prompt": prompt, "since": since, "model": model, "effort": effort}
    file = reading.read(
        bundled.review(repos, agent, command, fixes=iterations * fix, check=check, merge=merge, details=details)
    )
    file.where = lambda place: "review"
    preflight.refuse_unfit_repos(file, must_be_here=True)
    if since:
        preflight.refuse_an_unknown_commit(file.plan, since)
    if dry_run:
        _write_plan(file.plan, as_json)
        return
    run, signalled = working.work_on_a_plan(file, "", {"key": key} if key else {}, resume, sources or [], False)
    _write_reviews(run.report(), as_json)
    if run.status != "completed":
        output.say(output.status_line(run))
    raise typer.Exit(working.farewell(run, signalled, ["review", *repos], sources))


def _write_plan(plan: schema.Plan, as_json: bool) -> None:
    answer = Review.model_json_schema()
    if as_json:
        output.write_json({"plan": schema.stored(plan), "findings_schema": answer})
    else:
        output.write("\n".join([*plan_graph.outline(plan, {}), "A reviewer answers:", output.as_text(answer)]))


def _write_reviews(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        output.write_json(report)
        return
    for job in report["jobs"]:
        last = next((each for each in reversed(job["evidence"] or []) if each["verdict"]), None)
        output.write(f"{job['name']}: {last['verdict'] if last else job['status']}")
        for finding in last["findings"] if last else ():
            output.write(f"  {Finding.model_validate(finding)}")
        if job["status"] == "completed" and job["next_action"]:
            output.write(f"  Its fixes are in {job['output']['workspace']}. To land them: {job['next_action']}")

"""The title and the text of a job's pull request."""

from __future__ import annotations

from turnkeeper.model import cost_of
from turnkeeper.plans import markdown, templates
from turnkeeper.plans.items import first_line
from turnkeeper.plans.schema import PullRequest
from turnkeeper.redaction import excerpt, redact
from turnkeeper_workers.coding.job.context import JobTurn

_BEGIN, _END = "<!-- turnkeeper: evidence -->", "<!-- turnkeeper: end -->"
_LONGEST_PART = 10_000
_MOST_ROWS = 50


def title(job: JobTurn, asked: PullRequest) -> str:
    usual = job.order.item.title if job.order.item else first_line(job.order.input)
    return " ".join(redact(job.filled(asked.title) if asked.title else usual).split()) or job.order.name


def body(job: JobTurn, asked: PullRequest) -> str:
    order = job.order
    if asked.body:
        lead = excerpt(templates.fill(asked.body, order.input, order.item, _escaped), 2 * _LONGEST_PART)
    else:
        task = order.item.text if order.item else order.input
        lead = "\n".join(markdown.block(excerpt(task, _LONGEST_PART))) if task.strip() else ""
    return f"{lead}\n\n{_evidence(job)}".strip()


def updated(job: JobTurn, current: str) -> str:
    """What people have written around the evidence stays."""
    before, found, rest = current.rpartition(_BEGIN)
    return f"{before}{_evidence(job)}{rest.partition(_END)[2]}" if found else f"{current}\n\n{_evidence(job)}".strip()


def _escaped(value: str) -> str:
    return markdown.on_a_forge(redact(value))


def _evidence(job: JobTurn) -> str:
    verdicts = [each for each in job.evidence() if each.activity not in ("setup", "push", "pull_request")]
    rows = [
        [
            each.stage + f" ({each.activity})" * (each.activity in ("check", "repair")),
            "pass" if each.passed else "fail",
            (each.commit or "")[:12],
            each.agent or each.by,
            excerpt(each.reason or "", 100),
        ]
        for each in verdicts[-_MOST_ROWS:]
    ]
    usage = job.fleet.look([job.id])[job.id].usage
    summary = f"Commit {job.saved.head}, by the job `{job.order.name}` ({job.id}). Attempts: {usage.attempts}. "
    table = markdown.table(["stage", "verdict", "commit", "by", "why"], rows, markdown.on_a_forge) if rows else []
    return "\n".join([_BEGIN, "## Evidence", "", f"{summary}Cost: {cost_of(usage)}.", *table, "", _END])

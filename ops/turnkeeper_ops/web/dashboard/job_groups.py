"""Sorts a plan's jobs by what a reader has to do about them."""

from __future__ import annotations

from turnkeeper.plans.progress import JobProgress
from turnkeeper.store.coding.reports import Report

_ORDER = ("needs a person", "failed", "at work", "waiting", "not started", "cancelled", "done")
_BY_STATUS = {
    **dict.fromkeys(("running", "queued", "stopping"), "at work"),
    **dict.fromkeys(("pending", "held back"), "not started"),
    **dict.fromkeys(("waiting", "paused", "taken"), "waiting"),
    "failed": "failed",
    "cancelled": "cancelled",
}


def of(report: Report) -> dict[str, list[JobProgress]]:
    groups: dict[str, list[JobProgress]] = {name: [] for name in _ORDER}
    for job in (*report.jobs, *report.acceptance):
        needs_a_person = job.status in ("waiting", "blocked", "completed") and job.next_action
        groups["needs a person" if needs_a_person else _BY_STATUS.get(job.status, "done")].append(job)
    return {name: jobs for name, jobs in groups.items() if jobs}

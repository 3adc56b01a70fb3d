"""What a stage's agents are told."""

from __future__ import annotations

import json

from turnkeeper.plans import templates
from turnkeeper.plans.findings import Review
from turnkeeper.plans.schema import Repair, Stage
from turnkeeper.plans.states import Trouble
from turnkeeper_workers.coding.git import diffs
from turnkeeper_workers.coding.job.context import JobTurn

_HASHED_FILES = 100


def for_work(job: JobTurn, stage: Stage) -> str:
    return job.filled(stage.prompt or templates.default_prompt(bool(job.order.item)))


def for_repair(job: JobTurn, repair: Repair, trouble: Trouble) -> str:
    if trouble.theirs:
        task = (
            "Resolve the conflicts so that the intent of both sides is kept, and remove every marker. "
            "To keep a file that has no markers as it is, `git add` it."
        )
        failure = f"A merge with {trouble.text} is in progress, with conflicts in:\n" + "\n".join(trouble.files)
    else:
        task = "Fix the cause of this failure in the code. Do not weaken or skip the check: it will run again."
        failure = f'The stage "{trouble.stage}" failed. {trouble.text}'
    if repair.prompt:
        return f"{job.filled(repair.prompt)}\n\n{failure}"
    aim = next((for_work(job, each) for each in job.steps if each.agent), job.order.input)
    return "\n\n".join([task, *[f"The work in this repository was meant to do this:\n{aim}"] * bool(aim), failure])


def for_review(job: JobTurn, stage: Stage) -> str:
    parts = [
        job.filled(stage.prompt or "Review this code for faults."),
        "You are a reviewer. Change no file and make no commit. End your answer with one JSON object of this schema:",
        json.dumps(Review.model_json_schema()),
    ]
    if job.order.input and "{input}" not in (stage.prompt or ""):
        parts.append(f"## The task\n{job.order.input}")
    if job.order.item and "{item}" not in (stage.prompt or ""):
        parts.append(f"## The ticket\n{job.order.item.text}")
    latest = {each.stage: each for each in job.evidence() if not each.agent and each.commit == job.saved.head}
    for name, each in latest.items():
        output = (each.diagnostics or {}).get("text", "")[-2000:]
        parts.append(f'## The check "{name}" {"passed" if each.passed else "failed"}\n{output}'.strip())
    return "\n\n".join([*parts, *_changes(job, f"{stage.since or job.state.onto}...{job.saved.head}")])


def _changes(job: JobTurn, span: str) -> list[str]:
    if not (files := job.mirror.changed(span)):
        return ["There is no diff: review the repository as a whole."]
    hashes = ((job.mirror.sha256(job.saved.tree, path), path) for path in files[:_HASHED_FILES])
    listing = "\n".join(f"{sha256}  {path}" for sha256, path in hashes if sha256)
    return [
        f"## SHA-256 of the changed files\n{listing}",
        f"## The diff\n{diffs.between(job.mirror.git, span, diffs.FOR_A_MODEL)}",
    ]

"""A stage's commands: their inputs, their cached results and their artifacts."""

from __future__ import annotations

import json
from typing import Any

from turnkeeper.encoding import digest
from turnkeeper.plans.schema import File, Stage, stored
from turnkeeper.plans.states import Activity
from turnkeeper_workers.coding.git import inputs
from turnkeeper_workers.coding.git.listing import listed
from turnkeeper_workers.coding.job import launching, repairing
from turnkeeper_workers.coding.job.context import JobTurn
from turnkeeper_workers.coding.job.stage_result import StageResult
from turnkeeper_workers.engine.outcomes import NextTurn, Outcome
from turnkeeper_workers.engine.turn import actions


def begin(job: JobTurn, stage: Stage, activity: Activity, command: str | list[str] | None) -> Outcome:
    hashes, failure = _inputs(job, stage)
    facts: dict[str, Any] = {"inputs": hashes}
    if command and not failure:
        if not stage.cache:
            return launching.command(job, activity, stage, command)
        key = _cache_key(job, stage, hashes)
        facts["run_id"], why_not = job.fleet.cached(key)
        if why_not:
            return launching.command(job, activity, stage, command, cache_key=key, cache=f"miss: {why_not}")
        facts["cache"] = "hit"
    elif stage.artifact and not failure:
        facts["artifact"], failure = _artifact(job, stage.artifact)
    job.record(activity, failure, **facts)
    repairing.after_a_verdict(job, stage, failure)
    return NextTurn()


def conclude(
    job: JobTurn, stage: Stage, ending: StageResult, failure: str | None, checked: dict[str, str]
) -> str | None:
    """Record a command's verdict. Its inputs are hashed again, since the code that it ran may have changed them."""
    hashes, tampering = _inputs(job, stage)
    failure, artifact = tampering or failure, None
    is_last = ending.launch.activity == "check" or not stage.check
    if stage.artifact and is_last and not failure:
        artifact, failure = _artifact(job, stage.artifact)
    if ending.launch.cache_key and not failure and job.saved.head == checked["commit"]:
        job.changes.actions.append(actions.keep_result(ending.launch.cache_key, ending.launch.child))
    ending.record(job, failure, inputs=hashes, artifact=artifact, **checked)
    return failure


def _inputs(job: JobTurn, stage: Stage) -> tuple[dict[str, str], str | None]:
    found = inputs.hashes(stage.inputs, (job.mirror, job.saved.tree), job.siblings(), job.order.folder)
    wrong = [each.path for each in stage.inputs if found.get(each.path) != job.order.hashes[each.path]]
    return (
        found,
        f"Its inputs have changed, or are missing: {listed(wrong)}. They may not be edited." if wrong else None,
    )


def _artifact(job: JobTurn, artifact: File) -> tuple[dict[str, str] | None, str | None]:
    top = job.workspace.folder
    found = list(top.glob(artifact.path)) if "*" in artifact.path else [top / artifact.path]
    if len(found) != 1 or not found[0].is_file() or not found[0].resolve().is_relative_to(top):
        return None, f"Its artifact {artifact.path} is not exactly one file inside the workspace."
    sha256 = inputs.of_a_file(found[0])
    facts = {"path": str(found[0].relative_to(top)), "sha256": sha256}
    if artifact.sha256 not in (None, sha256):
        return facts, f"Its artifact {artifact.path} has the SHA-256 {sha256}, and {artifact.sha256} is pinned."
    return facts, None


def _cache_key(job: JobTurn, stage: Stage, hashes: dict[str, str]) -> dict[str, str]:
    order, told = job.order, launching.variables(job, stage)
    names = [*(stage.cache.env if stage.cache else ()), *(name for name in told if name in str(stage.run))]
    names += ["TURNKEEPER_ITEM"] * bool(told["TURNKEEPER_ITEM"])
    declared = {name: told.get(name, job.host.environment().get(name)) for name in names}
    parts = {
        # A pass in an agent's workspace may rest on ignored files, so it does not count for the final acceptance.
        "check": [order.repo.url, stage.name, job.fleet.tenant(), bool(order.commit)],
        "tree": [job.saved.tree, job.state.siblings],
        "command": [stored(stage).get(name) for name in ("run", "check", "verdict")] + [order.repo.setup],
        "inputs": hashes,
        "environment": [declared | order.job.env | stage.env, order.job.sandbox, order.job.network and stage.network],
    }
    return {name: digest(json.dumps(part, sort_keys=True)) for name, part in parts.items()}

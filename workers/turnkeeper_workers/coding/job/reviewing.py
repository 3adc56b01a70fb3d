"""Holds a reviewer to its part: it changes nothing, and its findings are about the files as they are."""

from __future__ import annotations

import hashlib

from turnkeeper.errors import InvalidInput
from turnkeeper.plans import findings
from turnkeeper.plans.findings import Finding, Review
from turnkeeper.plans.schema import Stage
from turnkeeper_workers.coding.git.listing import listed
from turnkeeper_workers.coding.job import repairing, snapshots
from turnkeeper_workers.coding.job.context import Blocked, JobTurn
from turnkeeper_workers.coding.job.stage_result import StageResult


def refuse_changes(job: JobTurn, ending: StageResult) -> None:
    """However the reviewer has ended."""
    before = job.saved
    if (now := job.workspace.snapshot(before)) == before:
        return
    snapshots.set_aside(job, now.commit)
    ref = job.workspace.ref_of(now.commit)
    changed = {*job.mirror.changed(before.commit, now.commit), *job.mirror.changed(before.head, now.head)}
    job.state.tampered = sorted(changed) or ["HEAD"]
    failure = f"The reviewer changed {listed(job.state.tampered, 50)}, and a review is read-only."
    ending.record(job, failure)
    raise Blocked(f"{failure} Its changes are kept at {ref}. To undo them and review again, look at them")


def judge(job: JobTurn, stage: Stage, ending: StageResult) -> None:
    try:
        if ending.failure:
            raise InvalidInput(ending.failure)
        review = _answer(ending)
        for finding in review.findings:
            _verify(job, finding)
    except InvalidInput as error:
        failure = f"The reviewer's answer cannot be used: {str(error).rstrip('.')}."
        ending.record(job, failure)
        raise Blocked(f"{failure} See: turnkeeper logs {ending.launch.child}. To review again, mend that") from None
    objection = None if review.verdict == "pass" else f"The review says {review.verdict}. {review.summary}".strip()
    ending.record(job, objection, verdict=review.verdict, findings=review.findings)
    repairing.after_a_verdict(job, stage, objection, "\n".join(map(str, review.findings)))


def _answer(ending: StageResult) -> Review:
    if (said := ending.result.verdict) is None:
        return findings.parse(ending.result.answer)
    return findings.parse_reported(said["verdict"], said["reason"], said.get("findings"))


def _verify(job: JobTurn, finding: Finding) -> None:
    mode = job.mirror.git("--literal-pathspecs", "ls-tree", job.saved.tree, "--", finding.file)[:3]
    if mode != "100" or (content := job.mirror.content(job.saved.tree, finding.file)) is None:
        raise InvalidInput(f"a finding names {finding.file}, which is no plain file of the repository")
    if hashlib.sha256(content).hexdigest() != finding.sha256:
        raise InvalidInput(f"the finding on {finding.file} is stale: the file has another SHA-256")
    if not finding.lines[0] <= finding.lines[-1] <= max(len(content.splitlines()), 1):
        raise InvalidInput(f"a finding names lines {finding.lines} of {finding.file}, which it does not have")

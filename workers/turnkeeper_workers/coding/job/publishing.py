"""The `push` and `pull_request` stages. Each looks before it acts, so doing one twice changes nothing."""

from __future__ import annotations

import re

from turnkeeper.plans.orders import Target
from turnkeeper.plans.schema import PullRequest, Stage
from turnkeeper_workers.coding import forge
from turnkeeper_workers.coding.git.landing import Refused
from turnkeeper_workers.coding.git.program import RemoteError
from turnkeeper_workers.coding.job import description, guards, repairing
from turnkeeper_workers.coding.job.context import Blocked, Failed, JobTurn
from turnkeeper_workers.engine.outcomes import NextTurn, Outcome
from turnkeeper_workers.engine.turn import actions


def branch_of(job: JobTurn) -> Target:
    """A ticket has the same one in every run of its plan."""
    order = job.order
    plan, name = (re.sub("[ .]", "-", each) for each in (order.plan, order.name))
    usual = f"turnkeeper/{plan}/{name}-{(order.ticket or job.id)[-6:]}"
    return Target(url=order.repo.url, ref=f"refs/heads/{(order.job.branch or usual).replace('{job}', name)}")


def vet(job: JobTurn) -> None:
    """Before an agent is paid for."""
    branch = branch_of(job)
    if branch.ref == job.target.ref:
        raise Failed("PlanRefused", f"Its `branch` is {branch}, which it starts from. Name another, or use `merge`.")
    if any(stage.pull_request for stage in job.steps):
        _api(job).check()
        _refuse_if_merged(job, branch)
    if (tip := job.mirror.tip(branch)) and not _builds_on_ours(job, tip):
        _refuse_to_replace(job, branch, tip)


def was_merged(job: JobTurn) -> bool:
    """On its forge, where that may have been a squash."""
    url = job.state.pull_request
    return bool(url and job.state.pushed[-1:] == [job.saved.head] and _api(job).get(url).is_merged)


def publish(job: JobTurn, stage: Stage) -> Outcome:
    state, head, branch = job.state, job.saved.head, branch_of(job)
    if head == state.base:
        state.passed.append(stage.name)
        return NextTurn()
    guards.refuse_stranded_work(job)
    guards.check_commits(job)
    if (tip := job.mirror.tip(branch)) != head:
        if tip and _builds_on_ours(job, tip) and not job.mirror.contains(head, tip):
            return _take_in(job, branch, tip)
        if not (repairing.may_push(job, stage, branch, tip) and _push(job, branch, tip)):
            return NextTurn()
    state.branch = str(branch)
    if stage.pull_request:
        _open(job, stage.pull_request, branch)
    job.record(stage.kind)
    state.passed.append(stage.name)
    return NextTurn()


def _push(job: JobTurn, branch: Target, tip: str | None) -> bool:
    """False means that the branch has moved meanwhile."""
    state, head = job.state, job.saved.head
    if tip:
        _refuse_to_replace(job, branch, tip)
        state.has_theirs |= tip not in _earlier(job) and not job.mirror.contains(state.base or "", tip)
    state.pushed = [*filter(None, [tip]), head]
    if job.order.ticket:
        job.changes.actions.append(actions.note_pushed(job.order.ticket, [] if state.has_theirs else state.pushed))
    job.changes.actions.append(actions.unless_cancelled)
    job.store()
    try:
        job.mirror.push(head, branch, old=tip or "")
    except RemoteError as error:
        if job.mirror.tip(branch) != tip:
            return False
        if "rejected]" in str(error):
            raise Refused(f"{branch.url} refused to move {branch} ({error}). Mend the cause") from None
        raise
    job.emit("branch.pushed", branch=str(branch), old=tip, new=head)
    return True


def _open(job: JobTurn, asked: PullRequest, branch: Target) -> None:
    api, names = _api(job), (str(branch), str(job.target))
    # A closed one with the evidence for this very commit is the one that a crash kept the job from noting.
    found = [each for each in api.find(*names) if each.is_open or job.saved.head in each.body]
    if pull := max(found, key=lambda each: each.is_open, default=None):
        if pull.is_open and (body := description.updated(job, pull.body)) != pull.body:
            api.describe(pull, body)
    else:
        pull = api.create(*names, description.title(job, asked), description.body(job, asked), draft=asked.draft)
    if job.state.pull_request != pull.url:
        job.state.pull_request = pull.url
        job.emit("pull_request.opened", url=pull.url, number=pull.number)


def _builds_on_ours(job: JobTurn, tip: str) -> bool:
    """Whether someone has added to what this very work has pushed."""
    ours = [it for it in job.state.pushed if job.mirror.has(it) and job.mirror.contains(job.saved.head, it)]
    return any(job.mirror.contains(tip, it) and not job.mirror.contains(job.state.base or "", it) for it in ours)


def _earlier(job: JobTurn) -> list[str]:
    return [*job.state.pushed, *(job.fleet.pushed_for(job.order.ticket) if job.order.ticket else ())]


def _refuse_if_merged(job: JobTurn, branch: Target) -> None:
    """A ticket may have failed only in its checks. A branch that the plan names may have served other work before."""
    is_its_own = not job.order.job.branch or _earlier(job)
    if is_its_own and not (job.state.was_reworked or job.saved.head != job.state.base):
        for pull in _api(job).find(str(branch), str(job.target)):
            if pull.is_merged:
                raise Blocked(f"{pull.url} has merged its work already. Run `turnkeeper skip {job.id}` to note that")


def _refuse_to_replace(job: JobTurn, branch: Target, tip: str) -> None:
    """Only an earlier try of the same job or ticket is ever overwritten."""
    if not ((tip in _earlier(job) and not job.state.has_theirs) or job.mirror.contains(job.saved.head, tip)):
        raise Blocked(
            f"The branch {branch} of {branch.url} has commits that this job did not push, up to {tip[:12]}. If its "
            f"work is done there: turnkeeper skip {job.id}. Or else delete or rename that branch"
        )


def _take_in(job: JobTurn, branch: Target, tip: str) -> Outcome:
    """The job then goes back to its first check."""
    job.state.onto = job.mirror.fetch(job.target)  # They may have merged it in.
    repairing.take_in(job, job.stage, tip, f"what was pushed to {branch}", f"Merge {branch}\n")
    return NextTurn()


def _api(job: JobTurn) -> forge.Api:
    assert job.order.repo.forge
    return forge.Api(job.order.repo.forge, job.host)

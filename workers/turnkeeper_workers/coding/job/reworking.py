"""Takes up again a job that a person has sent back, or that is retried with its work."""

from __future__ import annotations

from turnkeeper_workers.coding.job import merging, publishing
from turnkeeper_workers.coding.job.context import JobTurn
from turnkeeper_workers.engine.turn import actions


def keep_the_work(job: JobTurn) -> None:
    """The stage that failed has another go, with all its repairs. A message that waits is for the agent."""
    state = job.state
    state.error = state.trouble = state.by_hand = None
    state.repairs, state.tries, state.interruptions = {}, 1, 0
    state.touched, state.rework = True, bool(state.unread) and job.order.job.has_an_agent


def send_back(job: JobTurn) -> None:
    """To its last agent stage. Work that has landed is in the target, so the job then starts from there."""
    last = max(at for at, stage in enumerate(job.steps) if stage.agent)
    if job.state.saved and (merging.has_landed(job) or publishing.was_merged(job)):
        job.state = job.state.afresh(tries=1)
        job.state.passed = [stage.name for stage in job.steps[:last] if stage.agent]
    keep_the_work(job)
    state, before = job.state, [stage.name for stage in job.steps[:last]]
    state.passed, state.worked = ([name for name in names if name in before] for names in (state.passed, state.worked))
    state.asked = state.answer = state.landing = state.began = state.polling_since = state.resting = None
    state.rework, state.cleared, state.was_reworked = False, False, True
    state.sent_back = state.saved.head if state.saved and state.saved.head in state.pushed else None
    job.changes.closes += ["until"]
    job.changes.actions.append(actions.release("merge:"))
    job.settle()

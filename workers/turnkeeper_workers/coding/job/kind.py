"""One turn of a job: take in its mail, then start or judge a stage."""

from __future__ import annotations

from turnkeeper.plans.orders import Target
from turnkeeper_workers.coding.command.sandbox import Unconfined
from turnkeeper_workers.coding.git import errors, locking
from turnkeeper_workers.coding.git.landing import Refused
from turnkeeper_workers.coding.git.program import CutShort, GitError
from turnkeeper_workers.coding.host import Host
from turnkeeper_workers.coding.job import messages, next_stage, reworking, snapshots
from turnkeeper_workers.coding.job.context import Blocked, Failed, JobTurn
from turnkeeper_workers.engine.outcomes import Block, Interrupted, NextTurn, Outcome, OverBudget, Wait
from turnkeeper_workers.engine.turn import Mail, Stop, Superseded, Turn, actions


class Jobs:
    def __init__(self, host: Host) -> None:
        self._host = host

    def step(self, turn: Turn) -> Outcome:
        with locking.of_job(self._host, turn.run.id) as lock:
            if turn.stopped() is Stop.LOST:  # The lock may have been long in coming.
                raise Superseded
            job = JobTurn(turn, self._host, lock)
            for mail in turn.inbox(job.state.mail):
                _read(job, mail)
            job.settle()
            outcome = _advance(job)
        if isinstance(outcome, Wait | OverBudget) and job.state.saved and not job.state.launch:
            job.state.touched = True
        turn.changes.checkpoint = job.checkpoint()
        return outcome

    def close(self) -> None:
        """A job keeps nothing between its turns."""


def _advance(job: JobTurn) -> Outcome:
    try:
        return next_stage.advance(job)
    except Failed as failure:
        job.state.error = failure.error
        job.changes.actions.append(actions.release("merge:"))
        return NextTurn()
    except (Blocked, Refused) as obstacle:
        snapshots.share_if_possible(job)
        return _block(job, f"{obstacle}, then: turnkeeper resume {job.id}")
    except CutShort:
        job.roll_back()
        return Interrupted()
    except (GitError, Unconfined) as error:
        job.roll_back()
        outcome = errors.outcome_of(error, job.turn)
        return _block(job, outcome.reason) if isinstance(outcome, Block) else outcome


def _block(job: JobTurn, reason: str) -> Block:
    job.state.blocked, job.state.cleared = reason, False
    return Block(reason)


def _read(job: JobTurn, mail: Mail) -> None:
    state = job.state
    state.mail = mail.number
    messages.read(job, mail)
    match mail.kind:
        case "rework":
            state.rework, state.blocked = True, None
        case "retry" if state.error and mail.data.get("keep_work"):
            reworking.keep_the_work(job)
        case "answer" if mail.data["request"] == state.resting:
            state.resting = None
        case "resume" if state.blocked:
            state.blocked, state.touched = None, True
        case "retry" if state.error:
            job.state = state.afresh(tries=1)
        case "attached":
            state.driving = True
        case "merge":
            state.by_hand, state.touched = mail.data["by"], True
            state.blocked = state.error = state.trouble = state.asked = state.answer = None
            state.polling_since, state.resting, state.rework = None, None, False
            job.changes.closes.append("until")
            state.undo = []  # They are a person's to keep or to drop now.
            if mail.data["target"]:
                state.target = Target.model_validate(mail.data["target"])
        case "answer" if mail.data["request"] == "integration":
            state.cleared = True
        case "answer" if mail.data["request"] == state.asked:
            state.answer, state.touched = mail.data, True

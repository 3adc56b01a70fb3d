"""One turn of a plan."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Mapping

from cachetools import LRUCache, cached

from turnkeeper import queues
from turnkeeper.errors import InvalidInput
from turnkeeper.model import RunError
from turnkeeper.plans.orders import plan_run
from turnkeeper.plans.reading import PlanFile
from turnkeeper_workers.coding.git import errors
from turnkeeper_workers.coding.git.program import GitError
from turnkeeper_workers.coding.host import Host
from turnkeeper_workers.coding.plan import accepting, preparing, releasing, scheduling
from turnkeeper_workers.coding.plan.context import Parsed, PlanTurn
from turnkeeper_workers.engine.outcomes import Fail, NextTurn, Outcome
from turnkeeper_workers.engine.turn import Mail, Runner, Turn, actions

_PHASES: dict[str, Callable[[PlanTurn], Outcome]] = {
    "prepare": preparing.prepare,
    "jobs": scheduling.schedule,
    "combine": releasing.combine,
    "accept": accepting.accept,
    "verify": releasing.verify,
    "land": releasing.land,
}


class Plans:
    def __init__(self, host: Host) -> None:
        self._host = host

    def step(self, turn: Turn) -> Outcome:
        run = PlanTurn(turn, self._host, _parsed(turn))
        mail = turn.inbox(run.state.mail)
        for each in mail:
            _read(run, each)
        try:
            outcome = _advance(run)
        except GitError as error:
            outcome = errors.outcome_of(error, turn)
        if (turn.run.pinned or run.state.phase == "land") and not releasing.in_doubt(run):
            turn.changes.actions.insert(0, actions.route(queues.anywhere(turn.run.queue)))
        turn.changes.checkpoint = run.checkpoint()
        return outcome

    def close(self) -> None:
        """A plan keeps nothing open between its turns."""


@cached(LRUCache(32), key=lambda turn: turn.run.id, lock=threading.Lock())
def _parsed(turn: Turn) -> Parsed:
    return Parsed(turn.read(["input"])["input"])


def _advance(run: PlanTurn) -> Outcome:
    if run.turn.run.cancel_requested:
        return releasing.after_a_cancel(run)
    # The checks that a retry wakes are queued in this turn's commit, and only the next turn sees that.
    return NextTurn() if run.changes.actions else _PHASES[run.state.phase](run)


def _read(run: PlanTurn, mail: Mail) -> None:
    state = run.state
    state.mail = mail.number
    if mail.kind == "answer" and mail.data["decision"] in ("approved", "denied", "timeout"):
        state.answers[mail.data["request"]] = mail.data
    elif mail.kind == "skip":
        state.skips[mail.data["name"]] = {"by": mail.data["by"], "reason": mail.data["reason"]}
    elif mail.kind == "reopen" and (name := mail.data["name"]) in run.plan.jobs:
        state.done, state.elsewhere = ([each for each in it if each != name] for it in (state.done, state.elsewhere))
        state.open[name] = mail.data["id"]
        state.skips.pop(name, None)
        run.changes.drop.append(f"job/{name}")
        run.changes.actions.append(actions.release("merge:"))
        run.enter("jobs")
    elif mail.kind == "retry":
        state.due, state.keep_work = list(state.open), bool(mail.data.get("keep_work"))
        if state.phase == "jobs":
            state.elsewhere = []
        run.changes.actions += map(actions.retry, state.checking.values())
        state.answers = {name: each for name, each in state.answers.items() if each["decision"] == "approved"}
        if state.phase not in ("prepare", "jobs"):
            run.enter("combine")


class ByName:
    """A start by name makes an agent's run. If the name is a registered plan's, the first turn makes it that plan's."""

    def __init__(self, plans: Mapping[str, PlanFile], agents: Runner, host: Host) -> None:
        self._plans, self._agents, self._host = plans, agents, host

    def step(self, turn: Turn) -> Outcome:
        if (file := self._plans.get(turn.run.name)) is None:
            return self._agents.step(turn)
        given = json.loads(turn.read(["input"])["input"])
        try:
            if others := given.keys() - {"prompt"}:
                raise InvalidInput(f'"{turn.run.name}" is a plan, which takes no {min(others)}.')
            new = plan_run(file.order(text := given.get("prompt", ""), self._host.environment()))
        except InvalidInput as error:
            return Fail(RunError(type="InvalidInput", message=str(error)))
        turn.changes.records, turn.changes.actions = new.records, [actions.become(new)]
        turn.changes.events += [("plan.warned", {"warning": each}) for each in file.warnings(text)]
        return NextTurn()

    def close(self) -> None:
        self._agents.close()

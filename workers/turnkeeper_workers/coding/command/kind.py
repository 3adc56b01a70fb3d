"""One turn of a command: start its process, adopt it, or collect it."""

from __future__ import annotations

import math
from typing import Any

from turnkeeper import spool
from turnkeeper.model import RunError
from turnkeeper.processes import Identity, identify
from turnkeeper.redaction import Redactor, redact_answer
from turnkeeper_workers.coding.command import collecting, tree
from turnkeeper_workers.coding.command.order import CommandOrder, Result
from turnkeeper_workers.coding.command.sandbox import Unconfined
from turnkeeper_workers.coding.command.spawning import CannotStart, spawn
from turnkeeper_workers.coding.host import Host
from turnkeeper_workers.engine.fleet import Fleet
from turnkeeper_workers.engine.outcomes import Block, CleanedUp, Complete, Fail, NextTurn, Outcome, Wait
from turnkeeper_workers.engine.turn import Changes, Turn, actions

_LONGEST_COOLDOWN = 7 * 24 * 3600


class Commands:
    def __init__(self, host: Host) -> None:
        self._host = host

    def step(self, turn: Turn) -> Outcome:
        return CommandTurn(turn, self._host).play()

    def close(self) -> None:
        """The processes go on, for the next worker on this host to adopt."""


class CommandTurn:
    def __init__(self, turn: Turn, host: Host) -> None:
        self._turn, self._host, self._spool = turn, host, host.spool(turn.run.id)
        self._order = CommandOrder.model_validate_json(turn.read(["input"])["input"])
        self._checkpoint = turn.run.checkpoint or {}
        self._identity: Identity | None = self._checkpoint.get("process")

    def play(self) -> Outcome:
        # In this order: a supervisor writes its record, and only then lets go of its lock.
        is_supervised, record = self._spool.is_supervised, spool.take(self._spool.exit, math.inf)
        if record and record["ending"] != "unstarted":
            return self._collect(record)
        if is_supervised and self._turn.run.cancel_requested:
            self._spool.stop.touch()
            self._turn.changes.requests.append(self._request("process"))
            return Wait()
        if is_supervised:
            return self._release()
        if self._identity and not record:
            return self._recover()
        if self._turn.run.cancel_requested:
            return CleanedUp()
        try:
            spawn(self._host, self._turn.run.id, self._order)
        except (CannotStart, Unconfined) as error:
            return Fail(RunError(type=type(error).__name__, message=f"{error}."), Result(tail=f"{error}.").model_dump())
        return self._release()

    def _release(self) -> Outcome:
        """Intent before effect: the process may act once the database has its identity, and no cancel has come."""
        if (identity := self._spool.process) is None:
            return NextTurn()  # An earlier turn's supervisor is still starting.
        intent = Changes({"process": identity}, requests=[self._request("process")], actions=[actions.unless_cancelled])
        intent.usage = collecting.usage_of(self._order, {})
        intent.events = [("command.started", dict(identity))] * (identity != self._identity)
        self._turn.save(intent)
        self._spool.go.touch()
        return Wait()

    def _collect(self, record: dict[str, Any]) -> Outcome:
        changes, order, report = self._turn.changes, self._order, record["report"] or {}
        error = collecting.error_of(order, record)
        changes.usage = collecting.usage_of(order, record)
        if error is collecting.INTERRUPTED and self._must_block:
            return self._block()
        Fleet(self._turn).ship_log(self._spool.log)
        changes.events.append(("command.exited", {name: record[name] for name in ("ending", "code", "seconds")}))
        if error and error.type == "RateLimited" and order.agent:
            # The CLI has already retried as it was told to, so a very short time is not taken at its word.
            seconds = min(
                max(report["retry_after"] or order.agent.cooldown, order.agent.cooldown / 12), _LONGEST_COOLDOWN
            )
            changes.actions.append(actions.cool_down(f"agent:{order.agent.name}", seconds))
        result = Result(**{name: record[name] for name in ("code", "seconds", "tail")}, session=report.get("session"))
        result.answer, result.verdict = record["answer"] if order.agent else "", self._verdict()
        if self._turn.run.cancel_requested:
            return CleanedUp(result.model_dump())
        return Fail(error, result.model_dump()) if error else Complete(result.model_dump())

    def _recover(self) -> Outcome:
        """The supervisor is gone, and with it the command's output and exit status."""
        Fleet(self._turn).ship_log(self._spool.log)
        self._turn.changes.usage = collecting.usage_of(self._order, {})
        if self._order.blocks_if_lost and not self._turn.run.cancel_requested:
            if orphans := tree.strays(self._spool, self._identity):
                process = identify(self._host.id, orphans[0].pid)
                self._turn.changes.requests.append(self._request("orphan") | {"process": process})
            if orphans or self._must_block:
                return self._block()
        tree.end_strays(self._spool, self._identity, self._host.settings.grace_seconds)
        return Fail(collecting.INTERRUPTED, Result().model_dump())

    @property
    def _must_block(self) -> bool:
        resumed = any(mail.kind == "resume" for mail in self._turn.inbox(0))
        return self._order.blocks_if_lost and not (resumed or self._turn.run.cancel_requested)

    def _block(self) -> Outcome:
        return Block(
            f'The process of "{self._turn.run.name}" was interrupted, and its plan says to block then. See what it did '
            f"in {self._order.folder}. To run it again: turnkeeper resume {self._turn.run.parent_id}"
        )

    def _verdict(self) -> dict[str, Any] | None:
        said = spool.take(self._spool.verdict)
        if not (isinstance(said, dict) and all(isinstance(said.get(name), str) for name in ("verdict", "reason"))):
            return None
        findings = redact_answer(said["findings"]) if isinstance(said.get("findings"), str) else None
        return {"verdict": said["verdict"][:10], "reason": Redactor().feed(said["reason"])[:4000], "findings": findings}

    def _request(self, kind: str) -> dict[str, Any]:
        return {"id": kind, "kind": kind}

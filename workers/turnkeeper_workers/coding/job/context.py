"""A job, for the length of one turn."""

from __future__ import annotations

import hashlib
from datetime import UTC, datetime
from typing import Any

from turnkeeper.encoding import digest
from turnkeeper.model import RunError
from turnkeeper.plans import templates
from turnkeeper.plans.orders import JobOrder, Target
from turnkeeper.plans.schema import Stage
from turnkeeper.plans.states import Evidence, JobState, Snapshot
from turnkeeper.redaction import excerpt
from turnkeeper_workers.coding.git.mirror import Mirror
from turnkeeper_workers.coding.git.workspace import Workspace
from turnkeeper_workers.coding.host import Host
from turnkeeper_workers.coding.job.supervising import SupervisingTurn
from turnkeeper_workers.engine.outcomes import Wait
from turnkeeper_workers.engine.turn import Changes, Turn


class Blocked(Exception):
    """The job stands still until an operator resumes it or merges it."""


class Failed(Exception):
    """This try of the job is over."""

    def __init__(self, type: str, message: str) -> None:
        self.error = RunError(type=type, message=excerpt(message, 4000))


class JobTurn(SupervisingTurn):
    state: JobState

    def __init__(self, turn: Turn, host: Host, lock: int) -> None:
        super().__init__(turn, host)
        self.order = order = JobOrder.model_validate_json(turn.read(["input"])["input"])
        self.steps = order.job.steps
        self.mirror = Mirror(host, order.repo.url, [lock], order.repo.forge, order.committer)
        self.workspace = Workspace(host, self.id, order.repo_name, self.mirror, order.job.sandbox)
        self.state = JobState.model_validate(turn.run.checkpoint or {})
        self.settle()

    @property
    def saved(self) -> Snapshot:
        assert self.state.saved
        return self.state.saved

    @property
    def target(self) -> Target:
        assert self.state.target
        return self.state.target

    @property
    def merge_stage(self) -> Stage:
        """A job that is landed by hand need not have one of its own."""
        return self.steps[-1] if self.order.job.merges else Stage(name="merge by hand", merge=True)

    @property
    def stage(self) -> Stage:
        return self.named(self.state.stage)

    @property
    def preparations(self) -> list[str]:
        """The stages before the first agent, which are no check of its work."""
        first = next((at for at, each in enumerate(self.steps) if each.agent), 0)
        return [each.name for each in self.steps[:first]]

    @property
    def has_done_nothing(self) -> bool:
        return self.order.job.has_an_agent and self.saved.head in (self.state.base, self.state.sent_back)

    def filled(self, template: str) -> str:
        return templates.fill(template, self.order.input, self.order.item)

    def named(self, name: str | None) -> Stage:
        return next((each for each in self.steps if each.name == name), None) or self.merge_stage

    def siblings(self) -> dict[str, tuple[Mirror, str]]:
        """The repositories beside its own, each with its commit."""
        return {
            name: (Mirror(self.host, it.url, forge=it.forge), self.state.siblings[name])
            for name, it in self.order.siblings.items()
        }

    def settle(self) -> None:
        """Make the present state the one that `roll_back` goes to."""
        self._settled = self.state.model_copy(deep=True)

    def roll_back(self) -> None:
        self.state, self.turn.changes = self._settled.model_copy(deep=True), Changes()

    def store(self) -> None:
        super().store()
        self.settle()

    def wait_for(self, kind: str, request_id: str | None = None, **details: Any) -> Wait:
        self.changes.requests.append({"id": request_id or kind, "kind": kind, **details})
        return Wait()

    def new_request_id(self) -> str:
        return digest(f"{self.id} {self.turn.run.epoch}")[:10]

    def record(self, activity: str, failure: str | None = None, output: str | None = None, **facts: Any) -> None:
        """Keep a verdict as evidence."""
        state, failure = self.state, failure and excerpt(failure, 4000)
        if output:
            facts["diagnostics"] = {"text": output, "sha256": hashlib.sha256(output.encode()).hexdigest()}
        facts = {
            "stage": "setup" if activity == "setup" else state.stage,
            "commit": self.saved.head,
            "tree": self.saved.tree,
        } | facts
        evidence = Evidence(
            activity=activity, passed=not failure, reason=failure, at=datetime.now(UTC), attempt=state.attempt, **facts
        )
        state.evidence += 1
        self.changes.records[f"evidence/{state.evidence:06}"] = evidence.model_dump_json(exclude_defaults=True)
        shown = evidence.model_dump(include={"stage", "activity", "passed", "commit", "cache", "by"}, exclude_none=True)
        if evidence.findings:
            shown["findings"] = [excerpt(str(each), 500) for each in evidence.findings[:10]]
        self.emit("stage.finished", **shown, reason=failure and excerpt(failure))

    def evidence(self) -> list[Evidence]:
        found = (Evidence.model_validate_json(body) for _, body in sorted(self.turn.read_prefix("evidence/").items()))
        return [each for each in found if each.attempt == self.state.attempt]

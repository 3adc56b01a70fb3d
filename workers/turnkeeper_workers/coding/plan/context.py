"""A plan, for the length of one turn."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from turnkeeper.model import RunInfo, Status
from turnkeeper.plans import addresses
from turnkeeper.plans.orders import JobOrder, PlanOrder, Target, integration_of, job_run
from turnkeeper.plans.schema import File, Job
from turnkeeper.plans.states import PlanState
from turnkeeper_workers.coding.git.mirror import Mirror
from turnkeeper_workers.coding.host import Host
from turnkeeper_workers.coding.job.supervising import SupervisingTurn
from turnkeeper_workers.engine.outcomes import Block, NextTurn, Outcome, Wait
from turnkeeper_workers.engine.turn import Turn, actions


class Parsed:
    """What a worker may keep of a plan between its turns, so that a turn costs little however many jobs there are."""

    def __init__(self, text: str) -> None:
        self.order = PlanOrder.model_validate_json(text)
        self.integrates = self.order.unrolled.integrates

    @cached_property
    def upstream(self) -> dict[str, set[str]]:
        """For each job, the repositories of all that it needs, directly or not."""
        plan = self.order.unrolled
        found: dict[str, set[str]] = {}
        for name in plan.in_order():
            needs = plan.jobs[name].needs
            found[name] = {repo for need in needs for repo in (plan.repo_of(plan.jobs[need]), *found[need])}
        return found


class PlanTurn(SupervisingTurn):
    state: PlanState

    def __init__(self, turn: Turn, host: Host, parsed: Parsed) -> None:
        super().__init__(turn, host)
        self.parsed, self.order, self.plan = parsed, parsed.order, parsed.order.unrolled
        self.state = PlanState.model_validate(turn.run.checkpoint or {})

    def enter(self, phase: Any) -> NextTurn:
        self.state.phase, self.state.visited = phase, []
        return NextTurn()

    def visit_each_repo(self, action: Callable[[str, Mirror], Outcome | None]) -> Outcome | None:
        """A worker touches only the repositories that it is allowed, so the run goes to one that has the next."""
        for name, repo in self.plan.repos.items():
            if name not in self.state.visited:
                if repo.url not in self.host.repos:
                    self.changes.actions.append(actions.route(addresses.queue(repo.url)))
                    return NextTurn()
                if outcome := action(name, self.mirror(name)):
                    return outcome
                self.state.visited.append(name)
        return None

    def mirror(self, repo: str) -> Mirror:
        spec = self.plan.repos[repo]
        return Mirror(self.host, spec.url, forge=spec.forge, committer=self.plan.committer)

    def result(self, job: str) -> dict[str, Any]:
        """Of a job that is done."""
        name = f"job/{job}"
        return dict(json.loads(self.changes.records.get(name) or self.turn.read([name])[name]))

    def target(self, repo: str) -> Target:
        """Where the repository's jobs start and merge."""
        return (
            integration_of(self.id, self.plan.repos[repo]) if self.parsed.integrates else self.state.places[repo].into
        )

    def first_hash(self, file: File, repo: str) -> str:
        """Of an input, as it was when the plan started."""
        place = self.state.places.get(file.sibling) or self.state.places[repo]
        return file.sha256 or place.hashes[file.path]

    @property
    def landed(self) -> str:
        places = self.state.places.items()
        landed = [f"{name} ({place.into} at {place.landed[:12]})" for name, place in places if place.landed]
        return f"Landed already: {', '.join(landed)}." if landed else "Nothing has landed."

    def start_job(self, name: str, job: Job, repo: str, **details: Any) -> str:
        plan, place = self.plan, self.state.places[repo]
        inherited = {"sandbox": plan.sandbox or job.sandbox, "network": plan.network and job.network}
        committer, driver = plan.committer, self.order.driver
        env = (committer.variables if committer else {}) | plan.env | job.env
        tokens = [name for each in plan.repos.values() if each.forge for name in each.forge.variables]
        order = JobOrder(
            plan=plan.name,
            name=name,
            job=job.model_copy(update=inherited | {"env": env, "each": None}),
            repo_name=repo,
            repo=plan.repos[repo],
            agents=plan.agents,
            folder=self.order.folder,
            input=self.order.input,
            interrupted=plan.interrupted,
            committer=committer,
            withheld=sorted({*tokens, *(driver.withheld if driver else ())}),
            is_attached=bool(driver),
            target=self.target(repo),
            final=place.into,
            hashes={file.path: self.first_hash(file, repo) for stage in job.steps for file in stage.inputs},
            **details,
        )
        self.changes.children.append((new := job_run(order), False))
        return new.id

    def await_jobs(self, live: Iterable[RunInfo], *, some_can_go_on: bool) -> Outcome:
        self.changes.requests.append({"id": "jobs", "kind": "jobs"})
        reasons = {run.reason: run.name for run in reversed([*live]) if run.status == Status.BLOCKED}
        blocked = [f'Job "{name}" is blocked. {reason}' for reason, name in reversed(reasons.items())]
        return Wait() if some_can_go_on or not blocked else Block("\n".join(blocked[:10]))

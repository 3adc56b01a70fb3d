"""What a plan's and a job's run are started with. It is a snapshot: nothing reads the file again."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, TypedDict, Unpack

from pydantic import BaseModel

from turnkeeper import budget, kinds, starts, times
from turnkeeper.budget import Budget
from turnkeeper.encoding import digest, dumps
from turnkeeper.errors import InvalidInput
from turnkeeper.plans import addresses, templates, tickets
from turnkeeper.plans.items import MAX_TEXT_BYTES, Item
from turnkeeper.plans.schema import Agent, Committer, Forge, Job, Plan, Repo, stored
from turnkeeper.starts import NewRun


class PlanOptions(TypedDict, total=False):
    """The options of `start` that a plan has too."""

    key: str | None
    tenant: str | None
    delay: times.Duration | datetime | None
    deadline: times.Duration | datetime | None
    budget: Budget | None
    priority: int
    labels: Mapping[str, str]


class Target(BaseModel, frozen=True):
    """A ref of a remote."""

    url: str
    ref: str

    @property
    def is_branch(self) -> bool:
        return self.ref.startswith("refs/heads/")

    def __str__(self) -> str:
        return self.ref.removeprefix("refs/heads/")


class Driver(BaseModel):
    """The job that a plan is attached to."""

    id: str
    target: Target | None
    attempt: int
    withheld: list[str] = []


class PlanOrder(BaseModel):
    plan: Plan
    """As it was written. `unrolled` has the jobs that run."""
    folder: str
    file: str | None = None
    input: str = ""
    items: dict[str, list[Item]] = {}
    driver: Driver | None = None

    @cached_property
    def unrolled(self) -> Plan:
        return tickets.unroll(self.plan, self.items)

    @cached_property
    def item_of(self) -> dict[str, Item]:
        return {item.name_under(job): item for job, listed in self.items.items() for item in listed}

    def ticket(self, name: str) -> str | None:
        """What a ticket is known by in every run. A driver's are not, since their work may go with the driver's."""
        if name not in self.item_of or self.driver:
            return None
        job = self.unrolled.jobs[name]
        repo = self.plan.repos[self.plan.repo_of(job)]
        asks = any("{input}" in text for _, text in templates.of_a_job(job))
        asks |= any("TURNKEEPER_INPUT" in str([it.run, it.check, it.until]) for it in job.steps)
        return digest(json.dumps([self.plan.name, name, repo.url, repo.into, self.input * asks]))


class Sibling(BaseModel):
    """Another repository, to be checked out beside a workspace."""

    url: str
    source: Target
    commit: str | None = None
    forge: Forge | None = None


class JobOrder(BaseModel):
    plan: str
    name: str
    job: Job
    """With the plan's sandbox, network and env folded in."""
    repo_name: str
    repo: Repo
    agents: dict[str, Agent] = {}
    folder: str
    input: str = ""
    item: Item | None = None
    items: dict[str, Item] = {}
    """For acceptance: by the name of each check that is a ticket's."""
    ticket: str | None = None
    interrupted: Literal["resume", "block"] = "resume"
    committer: Committer | None = None
    withheld: list[str] = []
    """The variables with forges' tokens."""
    is_attached: bool = False
    """A driver has started it, so none of its stages gets a token."""

    target: Target | None = None
    """Where it starts and merges. None is the repository's `into`."""
    final: Target | None = None
    """Where its plan lands, if the target is an integration branch."""
    commit: str | None = None
    """For acceptance: the one commit that is to be checked."""
    siblings: dict[str, Sibling] = {}
    needs: dict[str, Any] = {}
    hashes: dict[str, str] = {}
    """Of its checks' inputs, as they were when the plan started."""
    max_parallel: int | None = None
    """Of the plan that dispatched it."""
    merge_order: Literal["dispatch", "ready"] = "dispatch"
    """In the order of dispatch, that plan says when it may merge."""
    driven: bool = False
    """An outside program attaches its work, and ends it with `merge`."""


def integration_of(run_id: str, repo: Repo, attempt: int = 1) -> Target:
    name = f"integration-{digest(ascii([repo.url, repo.into]))[:12]}-{attempt}"
    return Target(url=repo.checkpoints_url, ref=f"refs/turnkeeper/{run_id}/{name}")


def plan_run(order: PlanOrder, **options: Unpack[PlanOptions]) -> NewRun:
    amounts = stored(order.plan.budget) | budget.parse(options.get("budget") or {})
    return NewRun(
        kind=kinds.PLAN.name,
        name=order.plan.name,
        records={"input": dumps(stored(order))},
        # Not the plan's content: a start that is repeated after an edit still means the run that has the key.
        fingerprint=digest(json.dumps(["plan", order.plan.name, order.input])),
        queue=addresses.queue(next(iter(order.plan.repos.values())).url),
        **_checked({**options, "budget": amounts}),
    )


def job_run(order: JobOrder, **options: Unpack[PlanOptions]) -> NewRun:
    return NewRun(
        kind=kinds.JOB.name,
        name=order.name,
        records={"input": dumps(stored(order))},
        fingerprint=job_fingerprint(order.plan, order.name, order.repo.url),
        queue=addresses.queue(order.repo.url),
        **_checked(options),
    )


def job_fingerprint(plan: str, job: str, url: str) -> str:
    """The same for each run of one job of one plan, which is how its past durations are found."""
    return digest(json.dumps([plan, job, url]))


def driver_run(plan: Plan, folder: str, **options: Unpack[PlanOptions]) -> NewRun:
    """The one job of a plan, on its own."""
    [(name, job)], [(repo_name, repo)] = plan.jobs.items(), plan.repos.items()
    order = JobOrder(plan=name, name=name, job=job, repo_name=repo_name, repo=repo, folder=folder, driven=True)
    return job_run(order, **options)


def check_input(text: object) -> None:
    if not isinstance(text, str) or "\0" in text:
        raise InvalidInput("A plan's input is a text with no NUL in it.")
    if len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
        raise InvalidInput(f"A plan's input can be {MAX_TEXT_BYTES // 1000} kB. Put a longer one in the repository.")


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := options.keys() - PlanOptions.__annotations__.keys():
        raise InvalidInput(f"A plan has no option {min(unknown)!r}. It has: {', '.join(PlanOptions.__annotations__)}.")
    return starts.general_options(options)

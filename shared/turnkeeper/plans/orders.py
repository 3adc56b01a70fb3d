"""What a plan's and a job's run are started with. It is a snapshot: nothing reads the file again."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from pydantic import BaseModel

from turnkeeper import budget, kinds, starts, times
from turnkeeper.budget import Budget
from turnkeeper.encoding import digest, dumps
from turnkeeper.errors import InvalidInput
from turnkeeper.plans import addresses
from turnkeeper.plans.schema import Agent, Job, Plan, Repo, stored
from turnkeeper.starts import NewRun

MAX_INPUT_BYTES = 100_000
"""Commands get the input in a variable, and Linux allows one 128 KiB."""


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


class PlanOrder(BaseModel):
    plan: Plan
    folder: str
    input: str = ""
    driver: Driver | None = None


class Sibling(BaseModel):
    """Another repository, to be checked out beside a workspace."""

    url: str
    source: Target
    commit: str | None = None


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
    interrupted: Literal["resume", "block"] = "resume"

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
    """Of the plan that dispatched it, which then also says when it may merge."""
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
    if len(text.encode(errors="replace")) > MAX_INPUT_BYTES:
        raise InvalidInput(f"A plan's input can be {MAX_INPUT_BYTES // 1000} kB. Put a longer one in the repository.")


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := options.keys() - PlanOptions.__annotations__.keys():
        raise InvalidInput(f"A plan has no option {min(unknown)!r}. It has: {', '.join(PlanOptions.__annotations__)}.")
    return starts.general_options(options)

"""What the API takes and gives. These check types; the client checks meaning, in the same words as everywhere."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import Header, Path
from pydantic import BaseModel, ConfigDict, Field

from turnkeeper import Event, RunInfo, Status, ThreadInfo
from turnkeeper.model import Limit, UsageRow
from turnkeeper.plans.states import RepoDiff
from turnkeeper.starts import OnBusy
from turnkeeper.store.coding.reports import Report

LAST_SEQ = 2**31 - 1


RunId = Annotated[str, Path(description="A run's id.")]
Key = Annotated[
    str | None,
    Header(alias="Idempotency-Key", description="A repeat under the same key has no further effect."),
]
Duration = Annotated[float | str, Field(description='Seconds, or a text such as "90s" or "2h".', examples=["2h"])]
When = Annotated[
    float | str,
    Field(description="A duration, or a time in ISO 8601 with its zone.", examples=["2h"]),
]
Prompt = Annotated[str | list[Any], Field(description="A text, or a list of Pydantic AI's user content as JSON.")]
Count = Annotated[int, Field(ge=0, le=2**53)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    def given(self, *but: str) -> dict[str, Any]:
        """The fields that were sent. In a budget, null means something else than absent."""
        fields = self.model_dump(exclude_unset=True, exclude=set(but))
        return {name: value for name, value in fields.items() if value is not None}


class Budget(Body):
    """What a run's whole tree may spend. Null lifts a limit."""

    turns: Count | None = None
    tokens: Count | None = None
    usd: Annotated[float, Field(ge=0)] | None = None
    time: Duration | None = None
    attempts: Count | None = None


class Options(Body):
    tenant: str | None = None
    """By default, the token's."""
    labels: dict[str, str] | None = None
    priority: int = Field(default=0, ge=-100, le=100)
    budget: Budget | None = None
    delay: When | None = None
    deadline: When | None = None


class Start(Options):
    name: str = Field(examples=["auditor"])
    """Of a registered agent, workflow or plan."""
    prompt: Prompt | None = None
    input: Any = None
    """A workflow's input."""
    thread: str | None = None
    """The conversation that the run goes on from."""
    on_busy: OnBusy | None = None
    deps: Any = None
    message_history: list[dict[str, Any]] | None = None
    """As /messages gives them."""
    model: str | None = None
    model_settings: dict[str, Any] | None = None
    usage_limits: dict[str, Any] | None = None
    max_turns: Annotated[int, Field(ge=1, le=10**9)] | None = None
    stream: bool = False
    chat: bool = False
    answer_timeout: Duration | None = None
    groups: list[str] | None = None


class StartPlan(Options):
    plan: str | dict[str, Any]
    """A plan file's text, or its content as an object. Relative paths start from the server's working directory."""
    input: str = ""
    parent_id: str | None = None
    """The run to attach it to."""


class StartDriver(Options):
    repo: str
    into: str | None = None
    test: str | None = None


class FollowUp(Body):
    prompt: Prompt
    model: str | None = None


class Fork(Body):
    turn: Count
    prompt: Prompt | None = None
    model: str | None = None


class Resume(Body):
    budget: Budget | None = None


class Answer(Body):
    request: str | None = None
    """The request's id. It is needed only if several are open."""


class Approve(Answer):
    args: dict[str, Any] = Field(default_factory=dict)
    """All of the call's arguments, to run it with these instead. Leave it out to keep the model's."""


class Deny(Answer):
    reason: str | None = None


class Retry(Body):
    keep_work: bool = False
    """A failed job goes on from its work so far."""


class Rework(Body):
    note: str


class Skip(Body):
    job: str | None = None
    """Its name, if the run is its plan."""
    reason: str | None = None


class Supply(Answer):
    result: Any


class Send(Answer):
    text: Prompt | None = None
    end: bool = False
    """Makes this a chat's last message."""


class Selection(Body):
    """Picks runs as the filters of the list do."""

    status: Annotated[Status, Field(strict=False)] | None = None
    name: str | None = None
    kind: str | None = None
    tenant: str | None = None
    thread: str | None = None
    labels: dict[str, str] | None = None
    parent_id: str | None = None
    error: str | None = None
    since: When | None = None
    until: When | None = None


class Rules(Body):
    concurrency: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    rate: str | None = Field(default=None, examples=["100/m"])
    hours: str | None = Field(default=None, examples=["22:00-06:00 Europe/Berlin"])


class RunPage(BaseModel):
    items: list[RunInfo]
    next_cursor: str | None


class ThreadPage(BaseModel):
    items: list[ThreadInfo]
    next_cursor: str | None


class EventPage(BaseModel):
    items: list[Event]
    next_cursor: str | None


class Messages(BaseModel):
    items: list[dict[str, Any]]


class Limits(BaseModel):
    items: list[Limit]


class Prune(Body):
    older_than: Duration
    dry_run: bool = False


class Deleted(BaseModel):
    runs: int


class Ids(BaseModel):
    ids: list[str]


class Diff(BaseModel):
    run_id: str
    name: str
    diff: str
    uncommitted: str
    """Files that it has saved, and that do not land."""


class Diffs(BaseModel):
    items: list[Diff]
    repos: list[RepoDiff]


class UsageRows(BaseModel):
    items: list[UsageRow]


class RunReport(Report, RunInfo):
    """A plan's or a job's fields, with each job's progress and evidence."""

"""The checkpoints of jobs and plans, and a job's evidence. Workers write them; `show` and `report` read them."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from turnkeeper.model import RunError
from turnkeeper.plans.findings import Finding
from turnkeeper.plans.orders import Target

Activity = Literal["setup", "work", "check", "review", "repair", "test", "until"]
COMMITTED, UNCOMMITTED, OF_A_REPO = "diff", "diff-uncommitted", "landing/"
"""The records that hold diffs."""


class RepoDiff(BaseModel):
    """From a plan's target to the commit that is checked, approved and landed."""

    repo: str
    into: str
    old: str
    new: str
    diff: str


class Snapshot(BaseModel, frozen=True):
    """A workspace at one moment."""

    head: str
    commit: str
    """`head`, or a commit on top of it that holds the dirty files."""
    tree: str


class Landing(BaseModel):
    old: str
    new: str
    tested: bool = False
    recorded: bool = False
    """From here on, the branch may have moved."""


class Trouble(BaseModel):
    """A failure that a repairer is to be given."""

    stage: str
    text: str
    theirs: str | None = None
    """For a conflict: the commit that is being merged in."""
    files: list[str] = []


class Launch(BaseModel):
    child: str
    activity: Activity
    agent: str | None = None
    cache_key: dict[str, str] | None = None
    cache: str | None = None


class Question(BaseModel):
    text: str
    timeout: float | None = None


class Tally(BaseModel):
    """What a job keeps from one try to the next."""

    mail: int = 0
    host: str | None = None
    build: int = 0
    """Counts its workspaces, so that an older one is never taken for the current one."""
    launches: int = 0
    evidence: int = 0
    attempt: int = 1
    """Counts all its tries."""
    tries: int = 1
    """Counts those since the last `retry`."""
    limited: int = 0
    """Rate limits in a row."""
    unread: list[int] = []
    """The numbers of the messages that no agent has been given."""
    pushed: list[str] = []
    """The last commits that it has pushed to its branch, or was about to."""
    branch: str | None = None
    pull_request: str | None = None
    """The URL."""
    merged: str | None = None
    """What an earlier round has landed, before a rework."""
    was_reworked: bool = False


class JobState(Tally):
    target: Target | None = None
    base: str | None = None
    onto: str | None = None
    """The target's latest known commit."""
    siblings: dict[str, str] = {}
    saved: Snapshot | None = None
    ref: str | None = None
    """Where `saved` is kept, once it differs from the base."""
    shared: bool = False
    litter: dict[str, str] = {}
    """Files that commands have made, with their blobs. They are not committed for an agent."""
    undo: list[str] = []
    """Tracked files that a check has changed."""
    set_up: int = 0
    vetted: int | None = None
    """The last workspace that was found fit for an agent."""

    stage: str | None = None
    began: str | None = None
    """The head when the stage's agent was first launched."""
    launch: Launch | None = None
    asked: str | None = None
    answer: dict[str, Any] | None = None
    worked: list[str] = []
    """Stages whose agent has passed. Only their `check` can run again."""
    passed: list[str] = []
    repairs: dict[str, int] = {}
    trouble: Trouble | None = None
    interruptions: int = 0
    questions: dict[str, Question] = {}
    """Those that the stage's process has asked, and nobody has answered."""
    answered: dict[str, int] = {}
    """The messages that answer its questions, until it has heard them."""
    rework: bool = False
    polling_since: float | None = None
    resting: str | None = None
    """The sleep between two tries of an `until`."""
    has_theirs: bool = False
    """Its branch has someone else's commits, so no later try may replace that."""
    sent_back: str | None = None
    """The commit that it had pushed when it was sent back."""
    pre_pushed: str | None = None
    """The commit that the pre-push hook has let through."""

    blocked: str | None = None
    touched: bool = False
    """A person may have worked in the workspace."""
    tampered: list[str] = []
    """What a reviewer has changed."""
    driving: bool = False
    by_hand: str | None = None
    cleared: bool = False
    landing: Landing | None = None
    landed: bool = False
    error: RunError | None = None

    @property
    def last_merge(self) -> str | None:
        return self.landing.new if self.landed and self.landing else self.merged

    def afresh(self, tries: int) -> JobState:
        kept = {name: getattr(self, name) for name in Tally.model_fields}
        kept |= {"merged": self.last_merge, "pushed": [] if self.has_theirs else self.pushed}
        return JobState.model_validate(kept | {"build": self.build + 1, "attempt": self.attempt + 1, "tries": tries})


class Evidence(BaseModel):
    """One verdict, and what it was given on."""

    stage: str
    activity: str
    passed: bool
    reason: str | None = None
    at: datetime
    attempt: int
    """Which try of the job."""
    commit: str | None = None
    tree: str | None = None
    run_id: str | None = None
    agent: str | None = None
    session: str | None = None
    by: str | None = None
    seconds: float | None = None
    inputs: dict[str, str] = {}
    artifact: dict[str, str] | None = None
    cache: str | None = None
    diagnostics: dict[str, str] | None = None
    verdict: str | None = None
    findings: list[Finding] = []


class Place(BaseModel):
    """What a plan knows of one repository."""

    into: Target
    base: str
    hashes: dict[str, str] = {}
    landing: Landing | None = None
    """From `into` to the integrated commit."""
    tree: str | None = None
    landed: str | None = None


class PlanState(BaseModel):
    mail: int = 0
    phase: Literal["prepare", "jobs", "combine", "accept", "verify", "land"] = "prepare"
    visited: list[str] = []
    """The repositories that this phase is done with."""
    places: dict[str, Place] = {}
    done: list[str] = []
    open: dict[str, str] = {}
    """The runs of the jobs that have started and not completed, in the order of dispatch."""
    due: list[str] = []
    """Open jobs that are to be retried, when there is room for them."""
    keep_work: bool = False
    skips: dict[str, dict[str, Any]] = {}
    """Jobs that a person has skipped, until they count as done."""
    elsewhere: list[str] = []
    """Tickets that another run is at work on."""
    checking: dict[str, str] = {}
    """The run that checks each repository."""
    checked: str | None = None
    """The trees that those runs were given."""
    answers: dict[str, dict[str, Any]] = {}

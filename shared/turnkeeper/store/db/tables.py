"""The schema. Tables are prefixed and have metadata of their own, so they can share an application's database."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

from turnkeeper import kinds
from turnkeeper.store.db.columns import Digest, Id, Json, Moment, Name, Private

# Written as literals: a planner matches a partial index only against constants.
READY = sa.text("status = 'queued' AND published_at IS NULL")
ARRIVED = sa.text(f"{READY.text} AND NOT filed")
IN_FLIGHT = sa.text("published_at IS NOT NULL")
TIMED = sa.text("status = 'waiting' AND due_at IS NOT NULL")
HAS_DEADLINE = sa.text("deadline_at IS NOT NULL")
IS_CHILD = sa.text("parent_id IS NOT NULL")
QUEUED_CHILD = sa.text("parent_id IS NOT NULL AND status = 'queued'")
PINNED = sa.text("pinned AND ended_at IS NULL")
LIVE = sa.text("ended_at IS NULL")
ENDED = sa.text("ended_at IS NOT NULL")
ENDED_ROOT = sa.text("ended_at IS NOT NULL AND parent_id IS NULL")
OF_A_THREAD = sa.text("position IS NOT NULL")
LIVE_IN_A_THREAD = sa.text("position IS NOT NULL AND ended_at IS NULL")
IS_A_COPY = sa.text("copied_thread IS NOT NULL")
UNTALLIED = sa.text("ended_at IS NOT NULL AND NOT is_tallied")
ENDED_JOB = sa.text(f"kind = '{kinds.JOB.name}' AND ended_at IS NOT NULL")
PAST_JOB = sa.text(f"kind = '{kinds.JOB.name}' AND status = 'completed'")


class Table(SQLModel, registry=registry()):
    __table__: ClassVar[sa.Table]


def _column(type: Any, *, null: bool = False, default: str | None = None, key: bool = False) -> Any:
    return Field(sa_column=sa.Column(type, nullable=null, server_default=default, primary_key=key))


def _private(label: str, key: tuple[str, ...] = ("id",), **options: Any) -> Any:
    return _column(Private(label, key), **options)


def _counter() -> Any:
    return _column(sa.Integer, default="0")


def _run_id() -> Any:
    return Field(sa_column=sa.Column(Id, sa.ForeignKey("turnkeeper_runs.id", ondelete="CASCADE"), primary_key=True))


def _partial_index(name: str, columns: list[str], where: sa.TextClause, unique: bool = False) -> sa.Index:
    return sa.Index(f"turnkeeper_runs_{name}", *columns, unique=unique, postgresql_where=where, sqlite_where=where)


class RunRow(Table, table=True):
    __tablename__ = "turnkeeper_runs"
    __table_args__ = (
        sa.CheckConstraint(
            "(status IN ('completed', 'failed', 'cancelled')) = (ended_at IS NOT NULL)", name="turnkeeper_runs_ended"
        ),
        sa.CheckConstraint(
            "status = 'queued' OR (status = 'running') = (published_at IS NOT NULL)", name="turnkeeper_runs_published"
        ),
        sa.Index("turnkeeper_runs_created", "created_at", "id"),
        _partial_index("key", ["tenant", "key"], sa.text("key IS NOT NULL"), unique=True),
        _partial_index("ready", ["lane", "due_at"], READY),
        _partial_index("arrived", ["queue", "due_at"], ARRIVED),
        _partial_index("in_flight", ["published_at"], IN_FLIGHT),
        _partial_index("timed", ["due_at"], TIMED),
        _partial_index("deadline", ["deadline_at"], HAS_DEADLINE),
        _partial_index("children", ["parent_id"], IS_CHILD),
        _partial_index("queued_children", ["due_at"], QUEUED_CHILD),
        _partial_index("pinned", ["queue"], PINNED),
        _partial_index("past_jobs", ["fingerprint", "ended_at"], PAST_JOB),
        _partial_index("live", ["created_at", "id"], LIVE),
        _partial_index("thread", ["first_id", "position"], OF_A_THREAD, unique=True),
        _partial_index("thread_live", ["first_id", "position"], LIVE_IN_A_THREAD),
        _partial_index("copies", ["tenant", "copied_thread"], IS_A_COPY),
        # Only ended runs are in these, so that a turn does not pay for them.
        *(
            _partial_index(f"ended_by_{name}", [name, "created_at", "id"], ENDED)
            for name in ("status", "name", "tenant")
        ),
        _partial_index("ended_roots", ["ended_at"], ENDED_ROOT),
        _partial_index("ended_jobs", ["ended_at"], ENDED_JOB),
        _partial_index("untallied", ["ended_at"], UNTALLIED),
    )

    id: str = _column(Id, key=True)
    kind: str = _column(sa.Text)
    name: str = _column(sa.Text)
    tenant: str = _column(sa.Text)
    """Empty when there is none, since a unique index treats every NULL as distinct."""
    key: str | None = _column(sa.Text, null=True)
    fingerprint: str = _column(Digest)
    labels: dict[str, str] = _column(Json, default="{}")
    trace: str | None = _column(sa.Text, null=True)
    """The W3C `traceparent` of its start."""

    parent_id: str | None = _column(Id, null=True)
    root_id: str | None = _column(Id, null=True)
    """The top of a child's tree."""
    depth: int = _counter()
    children: int = _counter()
    detached: bool = _column(sa.Boolean, default="0")
    """Spun off: it goes on when its parent completes or fails."""
    swept: bool = _column(sa.Boolean, default="0")
    """Cancelled because an ancestor ended. Retrying that ancestor revives it."""

    thread: str | None = _column(sa.Text, null=True)
    first_id: str | None = _column(Id, null=True)
    """The thread's first run. Its row is the thread's lock, and its records hold the conversation."""
    position: int | None = _column(sa.Integer, null=True)
    """In the thread, from 1. A child has its parent's thread, and no position."""
    copied_thread: str | None = _column(sa.Text, null=True)
    """The thread that this follow-up or fork holds a copy of."""

    priority: int = _counter()
    asked_subjects: list[str] = _column(Json, default="[]")
    subjects: list[str] = _column(Json, default="[]")
    """All that limits can name. The dispatcher adds what only a worker knows, such as the agent's own model."""
    limited: bool = _column(sa.Boolean, default="0")
    """A limit applies, so only a dispatcher may publish its turns."""
    queue: str = _column(sa.Text)
    lane: str = _column(Name)
    """Runs of one lane are alike to the dispatcher, which takes turns between lanes."""
    filed: bool = _column(sa.Boolean, default="0")
    """It is ready, and a dispatcher has put its lane in the backlog."""
    pinned: bool = _column(sa.Boolean, default="0")
    """It has a process or a workspace on its queue's host, so a cancel is followed by a turn there."""
    holding: bool = _column(sa.Boolean, default="0")
    """It may have holds."""

    status: str = _column(sa.Text)
    reason: str | None = _private("reason", null=True)
    waiting_for: list[dict[str, Any]] = _private("waiting_for", default="[]")
    due_at: datetime | None = _column(Moment, null=True)
    published_at: datetime | None = _column(Moment, null=True)
    """When the run's ticket was sent or claimed. Set only while the run is in flight."""
    deadline_at: datetime | None = _column(Moment, null=True)
    drafting: bool = _column(sa.Boolean, default="0")
    """Text has been streamed for a response that is not stored yet."""
    cancel_requested: bool = _column(sa.Boolean, default="0")
    pause_requested: bool = _column(sa.Boolean, default="0")
    watched: bool = _column(sa.Boolean, default="0")
    """It streams, or someone has followed its events, so each write sends a notification."""

    epoch: int = _counter()
    worker: str | None = _column(sa.Text, null=True)
    sessions: dict[str, str] | None = _column(Json, null=True)
    """A token for each session that `worker` has opened for the run. Its turns go back there."""
    writes: int = _counter()
    """Counts the turns' writes, so that one whose reply was lost can be sent again."""
    step: int = _counter()
    retries: int = _counter()
    deaths: int = _counter()
    """Workers that died during this step."""
    crashes: int = _counter()
    """Deaths of a subprocess in which this step ran alone."""
    seq: int = _counter()
    mail: int = _counter()

    checkpoint: dict[str, Any] | None = _private("checkpoint", null=True)
    turns: int = _counter()
    usage: dict[str, Any] = _column(Json, default="{}")
    seconds: float = _column(sa.Float, default="0")
    tallied: dict[str, Any] | None = _column(Json, null=True)
    """Its `usage` as it was when it was last added to the fleet's."""
    is_tallied: bool = _column(sa.Boolean, default="0")
    """That was after its end."""
    below: dict[str, float] = _column(Json, default="{}")
    """The totals of all descendants."""
    budget: dict[str, float] | None = _column(Json, null=True)
    budgeted: bool = _column(sa.Boolean, default="0")
    """It or an ancestor has a budget."""
    reserved: int = _counter()
    """The last turn that its budgets allowed."""
    output: Any = _private("output", null=True)
    error: dict[str, Any] | None = _private("error", null=True)

    created_at: datetime = _column(Moment)
    updated_at: datetime = _column(Moment)
    ended_at: datetime | None = _column(Moment, null=True)


class ThreadRow(Table, table=True):
    """A conversation. `run_id` is its first run's."""

    __tablename__ = "turnkeeper_threads"
    __table_args__ = (
        sa.Index("turnkeeper_threads_name", "tenant", "name", unique=True),
        sa.Index("turnkeeper_threads_latest", "tenant", "updated_at"),
    )

    run_id: str = _run_id()
    tenant: str = _column(sa.Text)
    name: str = _column(sa.Text)
    runs: int = _column(sa.Integer)
    updated_at: datetime = _column(Moment)
    """When its last message came."""


class RecordRow(Table, table=True):
    """A named JSON text that a run keeps: its input, a message, a tool's result."""

    __tablename__ = "turnkeeper_records"

    run_id: str = _run_id()
    name: str = _column(Name, key=True)
    body: str = _column(sa.Text)


class EventRow(Table, table=True):
    __tablename__ = "turnkeeper_events"

    run_id: str = _run_id()
    seq: int = _column(sa.Integer, key=True)
    type: str = _column(sa.Text)
    at: datetime = _column(Moment)
    data: dict[str, Any] = _private("event", ("run_id", "seq"))


class MailRow(Table, table=True):
    """Something that reached a run from outside. It is kept after it has been read."""

    __tablename__ = "turnkeeper_inbox"
    __table_args__ = (sa.Index("turnkeeper_inbox_key", "run_id", "key", unique=True),)

    run_id: str = _run_id()
    number: int = _column(sa.Integer, key=True)
    kind: str = _column(sa.Text)
    data: dict[str, Any] = _private("mail", ("run_id", "number"))
    key: str | None = _column(sa.Text, null=True)


class WorkerRow(Table, table=True):
    __tablename__ = "turnkeeper_workers"

    id: str = _column(sa.Text, key=True)
    queues: list[str] = _column(Json)
    subjects: dict[str, list[str]] = _column(Json, default="{}")
    """For each queue, its agent's model and groups."""
    slots: int = _column(sa.Integer)
    draining: bool = _column(sa.Boolean)
    has_own_queue: bool = _column(sa.Boolean, default="0")
    key_ids: list[str] = _column(Json, default='[""]')
    """Of its encryption keys. It writes with the first."""
    started_at: datetime = _column(Moment)
    expires_at: datetime = _column(Moment)


class LabelRow(Table, table=True):
    """A copy of each run's labels that can be searched."""

    __tablename__ = "turnkeeper_labels"
    __table_args__ = (sa.Index("turnkeeper_labels_value", "name", "value"),)

    run_id: str = _run_id()
    name: str = _column(sa.Text, key=True)
    value: str = _column(sa.Text)


class LimitRow(Table, table=True):
    __tablename__ = "turnkeeper_limits"

    subject: str = _column(sa.Text, key=True)
    concurrency: int | None = _column(sa.Integer, null=True)
    rate: str | None = _column(sa.Text, null=True)
    hours: str | None = _column(sa.Text, null=True)
    cooldown_until: datetime | None = _column(Moment, null=True)
    next_at: datetime | None = _column(Moment, null=True)
    """When the rate allows the next turn."""


class LaneRow(Table, table=True):
    """A lane that has runs in the backlog."""

    __tablename__ = "turnkeeper_lanes"
    __table_args__ = (
        sa.Index("turnkeeper_lanes_oldest", "queue", "held_by", "served_at"),
        sa.Index("turnkeeper_lanes_lightest", "queue", "held_by", "weight", "served_at"),
        sa.Index("turnkeeper_lanes_tenant", "tenant", "priority"),
    )

    id: str = _column(Name, key=True)
    queue: str = _column(sa.Text)
    tenant: str = _column(sa.Text)
    priority: int = _column(sa.Integer)
    asked_subjects: list[str] = _column(Json)
    held_by: str = _column(sa.Text)
    """The subject of its gate."""
    weight: int = _column(sa.Integer)
    served_at: datetime = _column(Moment)


class GateRow(Table, table=True):
    """When to look again at the lanes of a queue that a subject's limit holds. With an empty subject, none does."""

    __tablename__ = "turnkeeper_gates"
    __table_args__ = (sa.Index("turnkeeper_gates_due", "queue", "opens_at"),)

    subject: str = _column(sa.Text, key=True)
    queue: str = _column(sa.Text, key=True)
    opens_at: datetime = _column(Moment)


class HookRow(Table, table=True):
    """A task that the workers of a queue want to be called."""

    __tablename__ = "turnkeeper_hooks"

    queue: str = _column(sa.Text, key=True)
    occasion: str = _column(sa.Text, key=True)
    task: str = _column(sa.Text)


class HookCallRow(Table, table=True):
    """A call of a hook that has not yet succeeded."""

    __tablename__ = "turnkeeper_hook_calls"
    __table_args__ = (sa.Index("turnkeeper_hook_calls_due", "due_at"),)

    run_id: str = _run_id()
    seq: int = _column(sa.Integer, key=True)
    occasion: str = _column(sa.Text, key=True)
    status: str = _column(sa.Text)
    queue: str = _column(sa.Text)
    task: str = _column(sa.Text)
    attempts: int = _counter()
    due_at: datetime = _column(Moment)


class ScheduleRow(Table, table=True):
    __tablename__ = "turnkeeper_schedules"

    name: str = _column(sa.Text, key=True)
    tick: datetime | None = _column(Moment, null=True)
    run_id: str | None = _column(Id, null=True)


class HoldRow(Table, table=True):
    __tablename__ = "turnkeeper_holds"
    __table_args__ = (sa.Index("turnkeeper_holds_name", "name"),)

    run_id: str = _run_id()
    name: str = _column(Name, key=True)
    granted: bool = _column(sa.Boolean)
    capacity: int | None = _column(sa.Integer, null=True)
    hours: str | None = _column(sa.Text, null=True)
    rank: int = _column(sa.Integer)
    """A run's pending requests are alternatives, in this order."""
    since: datetime = _column(Moment)


class LogRow(Table, table=True):
    __tablename__ = "turnkeeper_logs"

    run_id: str = _run_id()
    start: int = _column(sa.Integer, key=True)
    stop: int = _column(sa.Integer)
    text: str = _private("log", ("run_id", "start"))


class ResultRow(Table, table=True):
    """A check that has passed."""

    __tablename__ = "turnkeeper_results"
    __table_args__ = (sa.Index("turnkeeper_results_name", "name", "at"),)

    id: str = _column(Digest, key=True)
    name: str = _column(Digest)
    body: str = _column(Digest)
    checksum: str = _column(Digest)
    at: datetime = _column(Moment)


class TicketRow(Table, table=True):
    """Which run has a ticket, and how it ended. It outlives that run, or pruning would have the work done again."""

    __tablename__ = "turnkeeper_tickets"

    tenant: str = _column(sa.Text, key=True)
    id: str = _column(Digest, key=True)
    name: str = _column(sa.Text)
    plan_id: str = _column(Id)
    result: dict[str, Any] | None = _column(Json, null=True)
    """Set once it is finished."""
    pushed: list[str] = _column(Json, default="[]")
    """The last commits that any of its jobs has pushed to its branch."""


class TokenRow(Table, table=True):
    """A token of the HTTP API. Only its hash is stored."""

    __tablename__ = "turnkeeper_tokens"
    __table_args__ = (sa.Index("turnkeeper_tokens_digest", "digest", unique=True),)

    id: str = _column(sa.Text, key=True)
    name: str = _column(sa.Text)
    digest: str = _column(sa.Text)
    scopes: list[str] = _column(Json)
    tenant: str | None = _column(sa.Text, null=True)
    issued_by: str | None = _column(sa.Text, null=True)
    """For a browser's session: the token that it was opened with."""
    created_at: datetime = _column(Moment)
    expires_at: datetime | None = _column(Moment, null=True)


class CounterRow(Table, table=True):
    """A total over the whole fleet, so that a metric needs neither a scan of the runs nor a scrape of each worker."""

    __tablename__ = "turnkeeper_counters"

    name: str = _column(sa.Text, key=True)
    labels: str = _column(sa.Text, key=True)
    value: float = _column(sa.Float)


class UsageRow(Table, table=True):
    """What was used on one day in UTC. An empty tenant is none, and an empty model is not known."""

    __tablename__ = "turnkeeper_usage"

    day: str = _column(sa.Text, key=True)
    tenant: str = _column(sa.Text, key=True)
    agent: str = _column(sa.Text, key=True)
    model: str = _column(sa.Text, key=True)
    runs: int = _column(sa.BigInteger)
    """Each counts once, on the day of its start."""
    model_runs: int = _column(sa.BigInteger)
    """Each counts once for each model that it has used."""
    requests: int = _column(sa.BigInteger)
    tool_calls: int = _column(sa.BigInteger)
    input_tokens: int = _column(sa.BigInteger)
    output_tokens: int = _column(sa.BigInteger)
    cache_read_tokens: int = _column(sa.BigInteger)
    cache_write_tokens: int = _column(sa.BigInteger)
    unmeasured_requests: int = _column(sa.BigInteger)
    unpriced_requests: int = _column(sa.BigInteger)
    unmeasured_attempts: int = _column(sa.BigInteger)
    usd: float = _column(sa.Float)


class LeftoverRow(Table, table=True):
    """What a deleted run has left on a host or on a remote."""

    __tablename__ = "turnkeeper_leftovers"

    queue: str = _column(sa.Text, key=True)
    run_id: str = _column(Id, key=True)
    url: str = _column(sa.Text)
    remote: str = _column(sa.Text)
    at: datetime = _column(Moment)


class KeyRow(Table, table=True):
    """An encryption key that may have been written with."""

    __tablename__ = "turnkeeper_keys"

    id: str = _column(sa.Text, key=True)


class BlobRow(Table, table=True):
    """A big value, named by its content."""

    __tablename__ = "turnkeeper_blobs"

    name: str = _column(Name, key=True)
    content: bytes | None = _column(sa.LargeBinary, null=True)
    """None if it is in the blob store."""


class BlobUseRow(Table, table=True):
    __tablename__ = "turnkeeper_blob_uses"
    __table_args__ = (sa.Index("turnkeeper_blob_uses_name", "name"),)

    run_id: str = _run_id()
    name: str = Field(sa_column=sa.Column(Name, sa.ForeignKey("turnkeeper_blobs.name"), primary_key=True))


class IdentityRow(Table, table=True):
    """The one row names this database's folder in the blob store, so that two databases can share that."""

    __tablename__ = "turnkeeper_identity"

    id: str = _column(sa.Text, key=True)


metadata = Table.metadata
runs = RunRow.__table__
threads = ThreadRow.__table__
records = RecordRow.__table__
events = EventRow.__table__
inbox = MailRow.__table__
workers = WorkerRow.__table__
labels = LabelRow.__table__
limits = LimitRow.__table__
lanes = LaneRow.__table__
gates = GateRow.__table__
hooks = HookRow.__table__
hook_calls = HookCallRow.__table__
schedules = ScheduleRow.__table__
holds = HoldRow.__table__
logs = LogRow.__table__
results = ResultRow.__table__
tickets = TicketRow.__table__
tokens = TokenRow.__table__
counters = CounterRow.__table__
usage = UsageRow.__table__
leftovers = LeftoverRow.__table__
keys = KeyRow.__table__
blobs = BlobRow.__table__
blob_uses = BlobUseRow.__table__
identity = IdentityRow.__table__


def of_kind(having: Callable[[kinds.Kind], bool]) -> sa.ColumnElement[bool]:
    return runs.c.kind.in_([name for name, kind in kinds.BY_NAME.items() if having(kind)])

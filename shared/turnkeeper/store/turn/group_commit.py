"""Group commit: the plain writes of a process's turns share one statement, and so one sync. PostgreSQL only.

The statement knows no transition. A change is worked out in Python, on a copy of the run's row, and is stored only if
the row has not changed since. It holds no transaction open for a frozen worker to keep, and waits for no lock. What it
passes over, the caller does under the run's lock.
"""

from __future__ import annotations

import json
import logging
import threading
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

from turnkeeper import queues
from turnkeeper.encoding import dumps
from turnkeeper.errors import StoreRefused
from turnkeeper.store.db import notifications
from turnkeeper.store.db.columns import Json, Moment
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.tables import runs
from turnkeeper.store.db.vault import private_columns
from turnkeeper.store.run import events, records
from turnkeeper.store.run.events import NewEvent
from turnkeeper.store.run.transitions import LockedRun, NeedsLock
from turnkeeper.store.turn.claims import Seen

_LINGER_SECONDS = 0.03
_LARGE_BYTES = 2**17
_PLAIN = (
    *("status", "reason", "waiting_for", "due_at", "published_at", "deadline_at", "updated_at", "ended_at", "worker"),
    *("epoch", "writes", "step", "retries", "deaths", "crashes", "seq", "cancel_requested", "pause_requested"),
    *("checkpoint", "turns", "usage", "seconds", "drafting", "output"),
)
"""The columns that the statement can set."""
_JSON = {column.name for column in runs.c if isinstance(column.type, Json)}
_PRIVATE = private_columns(runs)
_TIMES = {column.name for column in runs.c if isinstance(column.type, Moment)}

# A plan that is made for a small table must not go on to scan a large one. So the joins are by `= ANY`, which cannot be
# hashed, and `num_nulls`, which passes every row, has the planner expect one write where it would expect a hundred.
_STATEMENT = f"""
WITH changed AS (
    UPDATE turnkeeper_runs AS run
    SET ({", ".join(_PLAIN)}) = (SELECT {", ".join(_PLAIN)} FROM json_populate_record(run, given.changes))
    FROM json_to_recordset(%(runs)s::json) AS given (
        id uuid, version xid, epoch integer, status text, unless_hooked text, changes json, tell boolean
    ), LATERAL (
        SELECT run.id FROM turnkeeper_runs AS run
        WHERE run.id = given.id
            AND coalesce(run.xmin = given.version, (run.epoch, run.status) = (given.epoch, given.status))
            AND NOT EXISTS (SELECT FROM turnkeeper_hooks WHERE queue = given.unless_hooked)
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS unchanged
    WHERE run.id = ANY (ARRAY[unchanged.id]) AND num_nulls(given.id) = 0
    RETURNING run.id, run.xmin, given.tell, CASE WHEN given.version IS NULL THEN to_json(run) END AS whole
), written AS (
    INSERT INTO turnkeeper_records (run_id, name, body)
    SELECT run_id, name, body
    FROM json_to_recordset(%(records)s::json) AS new (id uuid, run_id uuid, name text, body text)
    WHERE id = ANY (ARRAY(SELECT id FROM changed))
    ON CONFLICT (run_id, name) DO UPDATE SET body = excluded.body
), dropped AS (
    DELETE FROM turnkeeper_records AS record USING json_to_recordset(%(drop)s::json) AS old (id uuid, name text)
    WHERE old.id = ANY (ARRAY(SELECT id FROM changed))
        AND record.run_id = ANY (ARRAY[old.id]) AND record.name = ANY (ARRAY[old.name])
), logged AS (
    INSERT INTO turnkeeper_events (run_id, seq, type, at, data)
    SELECT run_id, seq, type, statement_timestamp(), data
    FROM json_to_recordset(%(events)s::json) AS new (run_id uuid, seq integer, type text, data text)
    WHERE run_id = ANY (ARRAY(SELECT id FROM changed))
)
SELECT id::text, xmin::text, whole, CASE WHEN tell THEN pg_notify('{notifications.RUNS}', id::text) END FROM changed
"""

log = logging.getLogger("turnkeeper")

loop_is_idle = threading.Event()
"""Clear while an event loop of this process has work. More writes are then on their way, and worth waiting for."""
loop_is_idle.set()


class _Now:
    """The database's clock, which only the statement can read."""

    def _needs_lock(self, _: object) -> NoReturn:
        raise NeedsLock

    __add__ = __sub__ = __rsub__ = __lt__ = __le__ = __gt__ = __ge__ = _needs_lock


NOW = _Now()


class Write(NamedTuple):
    run_id: str
    conditions: dict[str, Any]
    """The row's `version`. A claim has not seen the row, so it names an `epoch` and a `status`, and gets the row."""
    changes: dict[str, Any]
    records: Sequence[tuple[str, str, str]] = ()
    """The owner's id, the name and the body of each."""
    drop: Collection[str] = ()
    events: Sequence[NewEvent] = ()


class RowCopy(LockedRun):
    """Takes the same changes as a locked run, and raises `NeedsLock` for any that is not plain."""

    def __init__(self, seen: Seen) -> None:
        super().__init__(None, seen.row | {"now": NOW}, {})
        self._conditions = {"version": seen.version}
        self._stored: tuple[Sequence[tuple[str, str, str]], Collection[str]] = (), ()

    def store(self, bodies: Mapping[str, str], drop: Collection[str]) -> None:
        self._stored = [(records.owner(self, name), name, it) for name, it in bodies.items() if name not in drop], drop

    def as_write(self) -> Write:
        self._tell_supervisors()
        self._stamp()
        if notifications.WORK in (channels := self._channels()) or self._changes.keys() - _PLAIN:
            raise NeedsLock
        hooks = {"unless_hooked": queues.anywhere(self.queue)} if self._occasions else {}
        conditions = self._conditions | hooks | {"tell": bool(channels)}
        return Write(self.id, conditions, self._changes, *self._stored, self._events)


class GroupCommit:
    """The first writer to come sends what has gathered meanwhile. In an idle process, nothing waits."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[str, tuple[Write, Future[Seen | None]]] = {}
        self._lock = threading.Lock()
        self._sending = threading.Lock()

    @classmethod
    def of(cls, database: Database) -> GroupCommit:
        group: GroupCommit = database.local.get(cls) or database.local.setdefault(cls, cls(database))
        return group

    def make(self, write: Write) -> Seen | None:
        """The row's new version, and for a claim the row. None means that the write was passed over."""
        write = write._replace(changes={name: _to_text(name, value) for name, value in write.changes.items()})
        texts = (*(body for *_, body in write.records), *write.changes.values(), dumps(write.events))
        if sum(len(text) for text in texts if isinstance(text, str)) > _LARGE_BYTES:
            return None  # It would delay the others.
        reply = Future[Seen | None]()
        with self._lock:
            if self._waiting.setdefault(write.run_id, (write, reply))[1] is not reply:
                return None  # A statement changes a row only once.
            is_first = len(self._waiting) == 1
        if is_first:
            try:
                loop_is_idle.wait(_LINGER_SECONDS)
            finally:  # Others wait for this thread, also if a signal's handler has raised in it.
                self._send_for_all()
        if seen := reply.result():  # Here, so that a row which cannot be read fails no other.
            seen.row = {name: self._from_text(write.run_id, name, value) for name, value in seen.row.items()}
        return seen

    def _from_text(self, run_id: str, column: str, value: Any) -> Any:
        if value is None:
            return None
        if column in _PRIVATE:
            value = self._database.vault.unpack(column, [run_id], value)
        return json.loads(value) if column in _JSON else datetime.fromisoformat(value) if column in _TIMES else value

    def _send_for_all(self) -> None:
        with self._sending:
            with self._lock:
                batch, self._waiting = self._waiting, {}
            try:
                stored = send(self._database, [write for write, _ in batch.values()])
            except BaseException as error:
                for _, reply in batch.values():
                    reply.set_exception(error)
                return
        for run_id, (_, reply) in batch.items():
            reply.set_result(stored.get(run_id))


def send(database: Database, writes: Sequence[Write]) -> dict[str, Seen]:
    vault = database.vault
    parameters: dict[str, list[dict[str, Any]]] = {"runs": [], "records": [], "drop": [], "events": []}
    for run_id, conditions, changes, bodies, drop, new in writes:
        packed = {name: vault.pack(name, [run_id], changes[name]) for name in _PRIVATE if changes.get(name)}
        outdated = records.outdated(vault.keys, [name for _, name, _ in bodies], drop)
        parameters["runs"].append({"id": run_id, **conditions, "changes": changes | packed})
        parameters["records"] += [{"id": run_id, **records.row(vault, *each)} for each in bodies]
        parameters["drop"] += [{"id": run_id, "name": name} for name in outdated]
        parameters["events"] += events.rows(vault, run_id, changes["seq"] - len(new), new) if new else []
    try:
        with database.connect() as connection:
            rows = connection.exec_driver_sql(_STATEMENT, {name: dumps(it) for name, it in parameters.items()}).all()
    except StoreRefused:
        log.warning("The database has refused a group of writes, so each is made alone")
        return {}
    return {run_id: Seen(row or {}, version) for run_id, version, row, _ in rows}


def _to_text(column: str, value: Any) -> Any:
    return "now" if value is NOW else dumps(value) if column in _JSON and value is not None else value

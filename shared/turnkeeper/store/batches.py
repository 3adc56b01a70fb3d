"""Group commit: the claims and plain writes of all a process's turns, as one statement. PostgreSQL only.

The statement holds no transaction open for a frozen worker to keep, and waits for no row. It passes over any move
that is not plain, or whose run is locked. The caller then makes that one under the run's lock, and finds out why.
"""

from __future__ import annotations

import queue
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from turnkeeper.encoding import dumps
from turnkeeper.errors import StoreUnavailable
from turnkeeper.store import notifications, prepared
from turnkeeper.store.database import Database
from turnkeeper.store.events import NewEvent

_LARGE_BYTES = 2**18
"""A larger move is sent by itself, so that it delays no other."""
_MOST_MOVES = 64
_LINGER_SECONDS = 0.03

lull = threading.Event()
"""Clear while an event loop of this process has work. More moves are then on their way, and worth waiting for."""
lull.set()

# A join by `= ANY` cannot be hashed, so a plan made for a small table does not go on to scan a large one.
_STATEMENT = f"""
WITH given AS (
    SELECT given.* FROM json_to_recordset($1::json) AS given (
        id uuid, epoch integer, status text, worker text, number integer, events integer, checkpoint text, usage text,
        turns integer, seconds float, drafting boolean, publish boolean, mail integer, output text
    ), LATERAL (
        SELECT FROM turnkeeper_runs AS run
        WHERE run.id = given.id AND run.epoch = given.epoch AND CASE
            WHEN given.worker IS NOT NULL THEN run.status = 'queued'
            WHEN run.status <> 'running' OR run.writes >= given.number THEN false
            WHEN given.status = 'running' THEN true
            WHEN run.cancel_requested OR run.pause_requested THEN false
            WHEN given.status = 'queued' THEN true
            ELSE run.mail = given.mail AND run.children = 0 AND NOT (run.holding OR run.drafting) AND NOT EXISTS (
                SELECT FROM turnkeeper_hooks AS hook WHERE hook.occasion = 'ended' AND hook.queue = run.queue
            )
        END
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS plain
), moved AS (
    UPDATE turnkeeper_runs AS run SET
        status = given.status, updated_at = statement_timestamp(), seq = run.seq + given.events,
        epoch = run.epoch + (given.worker IS NOT NULL)::integer, worker = coalesce(given.worker, run.worker),
        writes = coalesce(given.number, run.writes), checkpoint = coalesce(given.checkpoint, run.checkpoint),
        usage = coalesce(given.usage, run.usage), turns = coalesce(given.turns, run.turns),
        seconds = run.seconds + coalesce(given.seconds, 0), drafting = coalesce(given.drafting, run.drafting),
        step = run.step + (given.status <> 'running')::integer,
        retries = CASE given.status WHEN 'running' THEN run.retries ELSE 0 END,
        deaths = CASE given.status WHEN 'running' THEN run.deaths ELSE 0 END,
        crashes = CASE given.status WHEN 'running' THEN run.crashes ELSE 0 END,
        waiting_for = CASE given.status WHEN 'running' THEN run.waiting_for ELSE '[]' END,
        due_at = CASE given.status WHEN 'running' THEN run.due_at WHEN 'queued' THEN statement_timestamp() END,
        published_at = CASE
            WHEN given.worker IS NOT NULL OR (given.publish AND NOT run.limited) THEN statement_timestamp()
            WHEN given.status = 'running' THEN run.published_at
        END,
        ended_at = CASE given.status WHEN 'completed' THEN statement_timestamp() END,
        deadline_at = CASE WHEN given.status <> 'completed' THEN run.deadline_at END,
        output = CASE given.status WHEN 'completed' THEN given.output ELSE run.output END
    FROM given WHERE run.id = ANY (ARRAY[given.id])
    RETURNING run.id, run.seq - given.events AS last_seq, run.watched OR given.status = 'completed' AS told, CASE
        WHEN given.worker IS NOT NULL THEN json_build_object({{claim}}) ELSE to_json(run.published_at IS NOT NULL)
    END AS reply
), written AS (
    INSERT INTO turnkeeper_records (run_id, name, body)
    SELECT id, name, body FROM json_to_recordset($2::json) AS new (id uuid, name text, body text) JOIN moved USING (id)
    ON CONFLICT (run_id, name) DO UPDATE SET body = excluded.body
), logged AS (
    INSERT INTO turnkeeper_events (run_id, seq, type, at, data)
    SELECT id, last_seq + place, type, statement_timestamp(), data
    FROM json_to_recordset($3::json) AS new (id uuid, place integer, type text, data text) JOIN moved USING (id)
), dropped AS (
    DELETE FROM turnkeeper_records AS record
    USING json_to_recordset($4::json) AS old (id uuid, name text) JOIN moved USING (id)
    WHERE record.run_id = ANY (ARRAY[old.id]) AND record.name = ANY (ARRAY[old.name])
)
SELECT id, reply, CASE WHEN told THEN pg_notify('{notifications.RUNS}', id::text) END FROM moved
"""


@dataclass
class Move:
    """One run's part in a batch."""

    run_id: str
    given: dict[str, Any]
    """Its columns of the statement's `given`. With a `worker`, it is a claim."""
    records: Mapping[str, str] = field(default_factory=dict)
    events: Sequence[NewEvent] = ()
    drop: Sequence[str] = ()

    @property
    def is_large(self) -> bool:
        texts = (*self.records.values(), *self.given.values())
        return sum([len(text) for text in texts if isinstance(text, str)]) > _LARGE_BYTES


Reply = Future[str | None]
"""As JSON: the claim, or else whether the run is in flight. None if the move was passed over."""


def is_stored(reply: Reply) -> bool:
    return reply.done() and not reply.exception() and reply.result() is not None


class Batches:
    """A thread sends what has gathered while the last batch was away, so an idle process waits for nothing."""

    def __init__(self, database: Database, claim: str) -> None:
        """`claim` is the arguments of the `json_build_object` that a claim is answered with."""
        self._database = database
        self._statement = prepared.Statement(b"turnkeeper_batch", _STATEMENT.format(claim=claim))
        self._waiting: queue.SimpleQueue[tuple[Move, Reply] | None] | None = None
        self._lock = threading.Lock()

    def make(self, move: Move) -> str | None:
        if not move.is_large:
            return self.submit(move).result()
        return prepared.pairs(self._database, self._statement, *_values([move])).get(move.run_id)

    def submit(self, move: Move) -> Reply:
        reply = Reply()
        with self._lock:
            if self._waiting is None:
                self._waiting = queue.SimpleQueue()
                threading.Thread(
                    target=self._serve, args=[self._waiting], name="turnkeeper-batches", daemon=True
                ).start()
            self._waiting.put((move, reply))
        return reply

    def close(self) -> None:
        """Ends the thread and its connection, once it has sent what waits."""
        with self._lock:
            if self._waiting is not None:
                self._waiting.put(None)
            self._waiting = None

    def _serve(self, waiting: queue.SimpleQueue[tuple[Move, Reply] | None]) -> None:
        batch: dict[str, tuple[Move, Reply]] = {}
        with closing(prepared.Line(self._database, detached=True)) as line:
            while (item := waiting.get()) or batch:
                if not batch:
                    lull.wait(_LINGER_SECONDS)
                if item and batch.setdefault(item[0].run_id, item) is not item:
                    item[1].set_result(None)  # A statement changes a row only once.
                if len(batch) == _MOST_MOVES or waiting.empty():
                    self._send(line, batch)
                    batch = {}
                if item is None:
                    return

    def _send(self, line: prepared.Line, batch: dict[str, tuple[Move, Reply]]) -> None:
        try:
            replies = line.pairs(self._statement, *_values([move for move, _ in batch.values()]))
        except Exception as error:
            # After any other error, each move is made alone, so that only the run that causes it fails.
            for _, reply in batch.values():
                reply.set_exception(error) if isinstance(error, StoreUnavailable) else reply.set_result(None)
        else:
            for run_id, (_, reply) in batch.items():
                reply.set_result(replies.get(run_id))


def _values(moves: list[Move]) -> list[str]:
    given = [{"id": move.run_id, "events": len(move.events), **move.given} for move in moves]
    records = [{"id": move.run_id, "name": name, "body": body} for move in moves for name, body in move.records.items()]
    events = [
        {"id": move.run_id, "place": place, "type": type, "data": dumps(data)}
        for move in moves
        for place, (type, data) in enumerate(move.events, 1)
    ]
    drop = [{"id": move.run_id, "name": name} for move in moves for name in move.drop]
    return [*map(dumps, (given, records, events, drop))]

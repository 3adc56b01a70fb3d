"""Group commit: the moves of all a process's turns share statements, and so syncs. PostgreSQL only."""

from __future__ import annotations

import logging
import queue
import threading
from concurrent.futures import Future
from contextlib import closing

from turnkeeper.errors import StoreUnavailable
from turnkeeper.store import moves, prepared
from turnkeeper.store.database import Database
from turnkeeper.store.moves import Move

_MOST_MOVES = 64
_LINGER_SECONDS = 0.03

Reply = Future[str | None]
"""What `moves.make` says of the run, or None if the move was passed over."""
_Waiting = tuple[Move, Reply]

log = logging.getLogger("turnkeeper")

lull = threading.Event()
"""Clear while an event loop of this process has work. More moves are then on their way, and worth waiting for."""
lull.set()


def is_stored(reply: Reply) -> bool:
    return reply.done() and not reply.exception() and reply.result() is not None


class Batches:
    """One thread sends whatever has gathered, on a connection of its own. In an idle process, nothing waits."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: queue.SimpleQueue[_Waiting | None] | None = None
        self._lock = threading.Lock()

    @classmethod
    def of(cls, database: Database) -> Batches:
        batches: Batches = database.local.get(cls) or database.local.setdefault(cls, cls(database))
        return batches

    def make(self, move: Move) -> str | None:
        """A large move is sent by itself, so that it delays no other."""
        if not move.is_large:
            return self.submit(move).result()
        with closing(prepared.Line(self._database)) as line:
            return moves.make(line, [move]).get(move.run_id)

    def submit(self, move: Move) -> Reply:
        reply = Reply()
        with self._lock:
            if self._waiting is None:
                waiting = queue.SimpleQueue[_Waiting | None]()
                threading.Thread(target=self._serve, args=[waiting], name="turnkeeper-batches", daemon=True).start()
                self._waiting = waiting
            self._waiting.put((move, reply))
        return reply

    def close(self) -> None:
        """Ends the thread and its connection, once it has sent what waits."""
        with self._lock:
            if self._waiting is not None:
                self._waiting.put(None)
            self._waiting = None

    def _serve(self, waiting: queue.SimpleQueue[_Waiting | None]) -> None:
        batch: dict[str, _Waiting] = {}
        with closing(prepared.Line(self._database, detached=True)) as line:
            for move, reply in iter(waiting.get, None):
                if not batch:
                    lull.wait(_LINGER_SECONDS)
                if batch.setdefault(move.run_id, (move, reply))[1] is not reply:
                    reply.set_result(None)  # A statement changes a row only once.
                if len(batch) == _MOST_MOVES or waiting.empty():
                    _send(line, list(batch.values()))
                    batch = {}
            if batch:
                _send(line, list(batch.values()))


def _send(line: prepared.Line, batch: list[_Waiting]) -> None:
    try:
        replies = moves.make(line, [move for move, _ in batch])
    except StoreUnavailable as outage:
        for _, reply in batch:
            reply.set_exception(StoreUnavailable(str(outage)))
        return
    except Exception as error:
        # The error's text may quote a prompt. Made alone, only the run that causes it meets it.
        log.warning(
            "A batch of writes failed (%s), so each is made alone", type(getattr(error, "orig", error)).__name__
        )
        replies = {}
    for move, reply in batch:
        reply.set_result(replies.get(move.run_id))

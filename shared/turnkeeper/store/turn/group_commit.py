"""Group commit: the moves of all a process's turns share statements, and so syncs. PostgreSQL only."""

from __future__ import annotations

import logging
import queue
import threading
from concurrent.futures import Future
from contextlib import closing

from turnkeeper.errors import StoreUnavailable
from turnkeeper.store.db import prepared
from turnkeeper.store.db.database import Database
from turnkeeper.store.turn import moves
from turnkeeper.store.turn.moves import Move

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
        self._line = prepared.Line(database, detached=True)
        self._sending = threading.Lock()

    @classmethod
    def of(cls, database: Database) -> Batches:
        batches: Batches = database.local.get(cls) or database.local.setdefault(cls, cls(database))
        return batches

    def make(self, move: Move) -> str | None:
        """A large move is sent by itself, so that it delays no other. So is one that has none to wait for."""
        if move.is_large:
            with closing(prepared.Line(self._database)) as line:
                return moves.make(line, [move]).get(move.run_id)
        if not (lull.is_set() and self._sending.acquire(blocking=False)):
            return self.submit(move).result()
        try:
            return _send(self._line, [move]).get(move.run_id)
        finally:
            self._sending.release()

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
        """Ends the thread and the connection, once what waits has been sent."""
        with self._lock:
            waiting, self._waiting = self._waiting, None
        if waiting is not None:
            waiting.put(None)
        else:
            self._hang_up()

    def _serve(self, waiting: queue.SimpleQueue[_Waiting | None]) -> None:
        while first := waiting.get():
            lull.wait(_LINGER_SECONDS)
            with self._sending:
                batch = _gather(first, waiting)
                try:
                    replies = _send(self._line, [move for move, _ in batch])
                except StoreUnavailable as outage:
                    for _, reply in batch:
                        reply.set_exception(StoreUnavailable(str(outage)))
                    continue
            for move, reply in batch:
                reply.set_result(replies.get(move.run_id))
        self._hang_up()

    def _hang_up(self) -> None:
        with self._sending:
            self._line.close()


def _gather(first: _Waiting, waiting: queue.SimpleQueue[_Waiting | None]) -> list[_Waiting]:
    batch = {first[0].run_id: first}
    while len(batch) < _MOST_MOVES and not waiting.empty():
        if (each := waiting.get()) is None:
            waiting.put(None)
            break
        if batch.setdefault(each[0].run_id, each) is not each:
            each[1].set_result(None)  # A statement changes a row only once.
    return list(batch.values())


def _send(line: prepared.Line, batch: list[Move]) -> dict[str, str]:
    try:
        return moves.make(line, batch)
    except StoreUnavailable:
        raise
    except Exception as error:
        # The error's text may quote a prompt. Made alone, only the run that causes it meets it.
        log.warning(
            "A batch of writes failed (%s), so each is made alone", type(getattr(error, "orig", error)).__name__
        )
        return {}

"""The user's `Session`, which gets a turn's items once that turn is stored, and gets them once."""

from __future__ import annotations

import inspect
from typing import Any

from agents import RunContextWrapper, Session

from turnkeeper.encoding import checked, plain
from turnkeeper.errors import InvalidInput
from turnkeeper_workers.steps.turn import Steps


class HeldSession:
    """Holds back what the SDK adds, since a turn that starts again would add it twice."""

    def __init__(self, steps: Steps, session: Session, context: Any) -> None:
        if hasattr(session, "run_compaction"):
            raise InvalidInput(
                f"A {type(session).__name__} rewrites its history in the middle of a turn, which could not be "
                "repeated after a crash. Pass the session that it wraps, and compact that between runs."
            )
        if str(getattr(session, "db_path", "")) == ":memory:":
            raise InvalidInput("A session in memory would not outlast the turn. Give the SQLiteSession a file.")
        self.session_id, self.session_settings = session.session_id, getattr(session, "session_settings", None)
        self._steps, self._session = steps, session
        takes_context = "wrapper" in inspect.signature(session.add_items).parameters
        self._scope: dict[str, Any] = {"wrapper": RunContextWrapper(context)} if takes_context else {}
        self._held: list[Any] = []

    async def get_items(self, limit: int | None = None) -> list[Any]:
        items = [*await self._session.get_items(limit, **self._scope), *self._held]
        return items if limit is None else items[max(len(items) - limit, 0) :]

    async def add_items(self, items: list[Any]) -> None:
        self._held += items

    async def pop_item(self) -> Any:
        return self._held.pop() if self._held else None

    async def clear_session(self) -> None:
        raise InvalidInput("A session cannot be cleared in the middle of a run. Clear it between runs.")

    def held(self, slot: str) -> dict[str, Any]:
        """To store, and then to `write`. `slot` is where the journal will note that."""
        return {"run": self._steps.turn.run.id, "slot": slot, "items": checked(self._held, "A session's new items")}

    async def write(self, held: dict[str, Any]) -> None:
        steps, slot, items = self._steps, held["slot"], held["items"]
        if held["run"] != steps.turn.run.id:
            raise InvalidInput(
                "A fork from the middle of a run would add a second ending to that run's session. "
                "Follow the run up, or start another with a session of its own."
            )
        if not items or (entry := steps.journal.get(slot)).get("is_written"):
            return
        # Another run may have added to the session since an attempt that died, so all of it is searched.
        stored = plain(await self._session.get_items(None, **self._scope), "The session")
        copies = sum(stored[place : place + len(items)] == items for place in range(len(stored)))
        if copies <= entry.get("copies", copies):
            await steps.bridge.save(steps.journal.extend(slot, copies=copies))
            await self._session.add_items(items, **self._scope)
        await steps.bridge.save(steps.journal.extend(slot, is_written=True))

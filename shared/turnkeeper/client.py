"""Starts, watches and steers runs. It needs the database alone: no agent code, and no broker."""

from __future__ import annotations

import builtins
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from pydantic import PrivateAttr

from turnkeeper import starts, transcript, waiting
from turnkeeper.encoding import checked, dumps
from turnkeeper.errors import InvalidInput
from turnkeeper.model import Event, RunInfo, Status
from turnkeeper.settings import Settings
from turnkeeper.store import controls, notifications, records, runs, sessions
from turnkeeper.store.database import Database
from turnkeeper.store.transitions import LockedRun, locked

if TYPE_CHECKING:
    from pydantic_ai import ModelMessage

NO_RESULT: Any = object()


class Client:
    """Safe to share between threads. Keep one for the life of the process."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._database = Database(settings or Settings())
        self._changes = notifications.Listener(self._database, notifications.RUNS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._changes.close()
        self._database.close()

    def start(
        self,
        name: str,
        prompt: starts.Prompt = None,
        *,
        session: sessions.AppSession | None = None,
        **options: Unpack[starts.StartOptions],
    ) -> Run:
        """Store a run of the named agent. With `session`, it exists only if that transaction commits."""
        new = starts.agent_run(name, prompt, **options)
        if session is not None:
            self._database.check_schema()
            return self._handle(sessions.create_within(session, self._database, new))
        with self._database.transaction() as connection:
            return self._handle(runs.create(connection, new))

    def get(self, run_id: str) -> Run:
        with self._database.connect() as connection:
            return self._handle(runs.get(connection, runs.parse_id(run_id)))

    def list(
        self,
        *,
        status: Status | str | None = None,
        name: str | None = None,
        tenant: str | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> builtins.list[Run]:
        """The newest runs first. For the next page, pass the last one's id as `before`."""
        if status is not None and status not in tuple(Status):
            raise InvalidInput(f"{status!r:.80} is not a status. Use one of: {', '.join(Status)}.")
        if not 1 <= limit <= 10_000:
            raise InvalidInput(f"limit must be from 1 to 10000, not {limit}. Use `before` for further pages.")
        wanted = {"status": status, "name": starts.check_label("name", name)}
        wanted["tenant"] = starts.check_label("tenant", tenant)
        with self._database.connect() as connection:
            found = runs.find(connection, wanted, before and runs.parse_id(before), limit)
        return [self._handle(run) for run in found]

    def wait(self, run_id: str, timeout: float | None = None) -> Run:
        """The run, once it has ended or blocked, or as it stands when the time-out passes."""
        wait, woken = waiting.Wait(self._database, run_id, timeout), threading.Event()
        with self._changes.subscribed(wait.run_id, woken.set):
            while (run := wait.look()) is None:
                woken.wait(wait.patience)
                woken.clear()
        return self._handle(run)

    def result(self, run_id: str, timeout: float | None = None, *, output_type: Any = Any) -> Any:
        """The run's output. Raises `RunFailed`, `RunCancelled`, `RunBlocked` or `ResultTimeout` if it has none."""
        return waiting.output_of(self.wait(run_id, timeout), output_type)

    def events(self, run_id: str, *, after: int = 0, follow: bool = False) -> Iterator[Event]:
        """The events whose `seq` is above `after`. With `follow`, new ones too, until the run ends."""
        reader, woken = waiting.Reader(self._database, run_id, after, follow), threading.Event()
        with self._changes.subscribed(reader.run_id, woken.set):
            while not reader.done:
                woken.clear()
                yield from (page := reader.page())
                if not (page or reader.done):
                    woken.wait(waiting.LOOK_AGAIN_SECONDS)

    def messages(self, run_id: str) -> builtins.list[ModelMessage]:
        """The transcript so far, as Pydantic AI's `all_messages()` would give it."""
        from pydantic_ai import ModelMessagesTypeAdapter

        run_id = runs.parse_id(run_id)
        with self._database.connect() as connection:
            stored = transcript.read_all(runs.checkpoint(connection, run_id), partial(records.read, connection, run_id))
        return ModelMessagesTypeAdapter.validate_json(dumps(stored))

    def cancel(self, run_id: str) -> Run:
        """End the run. If a turn is in flight, the run ends once that has been stopped."""
        return self._control(run_id, controls.cancel)

    def pause(self, run_id: str) -> Run:
        """Let the turn in flight finish, and start no other until `resume`."""
        return self._control(run_id, controls.pause)

    def resume(self, run_id: str, *, result: Any = NO_RESULT, repeat: bool = False, request: str | None = None) -> Run:
        """Let a paused or blocked run go on.

        For a run blocked on a tool that is unsafe to repeat, give the call's `result`, or allow the `repeat`.
        """
        if result is not NO_RESULT and repeat:
            raise InvalidInput("Give the call's result or allow its repeat, not both.")
        if result is not NO_RESULT:
            value = checked(result, "The result")
            return self._control(run_id, lambda run: controls.answer(run, request, "result", result=value))
        if repeat:
            return self._control(run_id, lambda run: controls.answer(run, request, "repeat"))
        return self._control(run_id, controls.resume)

    def retry(self, run_id: str) -> Run:
        """Go on from the turn at which the run failed or was cancelled. Its finished calls are not repeated."""
        return self._control(run_id, controls.retry)

    def _control(self, run_id: str, change: Callable[[LockedRun], None]) -> Run:
        run_id = runs.parse_id(run_id)
        with self._database.transaction() as connection:
            with locked(connection, run_id) as run:
                change(run)
            return self._handle(runs.get(connection, run_id))

    def _handle(self, info: RunInfo) -> Run:
        run = Run.model_construct(**vars(info))
        run._client = self
        return run


class Run(RunInfo):
    """A run's fields as last read, with the client's methods for it. Those that read the run update the fields."""

    _client: Client = PrivateAttr()

    def refresh(self) -> Self:
        return self._become(self._client.get(self.id))

    def wait(self, timeout: float | None = None) -> Self:
        return self._become(self._client.wait(self.id, timeout))

    def result(self, timeout: float | None = None, *, output_type: Any = Any) -> Any:
        return waiting.output_of(self.wait(timeout), output_type)

    def events(self, *, after: int = 0, follow: bool = False) -> Iterator[Event]:
        return self._client.events(self.id, after=after, follow=follow)

    def messages(self) -> list[ModelMessage]:
        return self._client.messages(self.id)

    def cancel(self) -> Self:
        return self._become(self._client.cancel(self.id))

    def pause(self) -> Self:
        return self._become(self._client.pause(self.id))

    def resume(self, *, result: Any = NO_RESULT, repeat: bool = False, request: str | None = None) -> Self:
        return self._become(self._client.resume(self.id, result=result, repeat=repeat, request=request))

    def retry(self) -> Self:
        return self._become(self._client.retry(self.id))

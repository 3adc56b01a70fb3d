"""Starts, watches and steers runs. It needs the database alone: no agent code, and no broker."""

from __future__ import annotations

import builtins
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, Unpack

from turnkeeper import following, kinds, starts, times, waiting
from turnkeeper.budget import Budget
from turnkeeper.budget import parse as parse_budget
from turnkeeper.encoding import checked, dumps
from turnkeeper.errors import InvalidInput, RunNotFound, WrongStatus
from turnkeeper.feed import Feed
from turnkeeper.handles import Run
from turnkeeper.model import Event, Limit, RunInfo, Status, ThreadInfo, UsageRow
from turnkeeper.plans import orders, reading
from turnkeeper.plans.orders import PlanOptions
from turnkeeper.plans.reading import PlanSource
from turnkeeper.settings import Settings
from turnkeeper.starts import parse_id
from turnkeeper.store.coding import jobs, reports
from turnkeeper.store.db import app_transactions, notifications
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import dispatch, limits, usage
from turnkeeper.store.run import budgets, controls, creation, filters, forks, pruning, runs, trees, unreadable
from turnkeeper.store.run.filters import Filter
from turnkeeper.store.run.transitions import LockedRun, locked
from turnkeeper.store.thread import reading as transcripts
from turnkeeper.store.thread import starting

if TYPE_CHECKING:
    from pydantic_ai import ModelMessage


def _release(changes: notifications.Listener, feed: Feed, database: Database) -> None:
    feed.close()
    changes.close()
    database.close()


def _who(by: str | None) -> str:
    """Who decided: by default, this process's user."""
    return starts.check_label("by", by) or os.environ.get("USER") or f"uid {os.getuid()}"


def _text(text: str | None, what: str) -> str | None:
    if not isinstance(text, str | None):
        raise InvalidInput(f"{what} must be a string, not a {type(text).__name__}.")
    checked(text, what)
    return text


def _page(before: str | None, limit: int) -> tuple[str | None, int]:
    if not 1 <= limit <= 10_000:
        raise InvalidInput(f"limit must be from 1 to 10000, not {limit}. Use `before` for further pages.")
    return None if before is None else parse_id(before), limit


def _parsed(messages: list[dict[str, Any]]) -> list[ModelMessage]:
    from pydantic_ai import ModelMessagesTypeAdapter

    return ModelMessagesTypeAdapter.validate_json(dumps(messages))


class Client:
    """Safe to share between threads. Keep one for the life of the process."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._database = database = Database(settings or Settings())
        self._changes = changes = notifications.Listener(database, notifications.RUNS)
        self._feed = feed = Feed(database, changes)
        # A client that is dropped without `close` must not keep its thread and its connections.
        self._release = weakref.finalize(self, _release, changes, feed, database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._release()

    def start(
        self,
        name: str,
        prompt: starts.Prompt = None,
        *,
        session: app_transactions.AppSession | None = None,
        **options: Unpack[starts.StartOptions],
    ) -> Run:
        """Store a run of the named agent. With `session`, it exists only if that transaction commits."""
        new = starts.agent_run(name, prompt, **options)
        if session is not None:
            self._database.check_before_writing()
            return self._handle(app_transactions.create_within(session, self._database, new))
        has_many_writes = new.thread or creation.is_big(new)
        with self._database.transaction() if has_many_writes else self._database.one_write() as connection:
            return self._handle(starting.start(connection, new))

    def start_plan(
        self, plan: PlanSource, input: str = "", *, parent_id: str | None = None, **options: Unpack[PlanOptions]
    ) -> Run:
        """Store a run of a plan, which is a file's path or a dict. With `parent_id`, attach it to that run."""
        run = self._start_plan(file := reading.read(plan, attached=parent_id is not None), input, parent_id, options)
        for warning in file.warnings(input):
            logging.getLogger("turnkeeper").warning(warning)
        return run

    def start_driver(
        self,
        repo: str | os.PathLike[str],
        *,
        into: str | None = None,
        test: str | None = None,
        **options: Unpack[PlanOptions],
    ) -> Run:
        """Store a job that does nothing itself. Attach plans with `parent_id`, and land their work with `merge`."""
        content = {"version": 1, "repos": {"repo": {"url": os.fspath(repo), "into": into, "test": test}}}
        file = reading.read(content | {"jobs": {"driver": {"stages": [{"merge": True}]}}})
        with self._database.transaction() as connection:
            return self._handle(creation.create(connection, orders.driver_run(file.plan, str(file.folder), **options)))

    def get(self, run_id: str) -> Run:
        with self._database.connect() as connection:
            return self._handle(runs.get(connection, parse_id(run_id)))

    def list(self, *, before: str | None = None, limit: int = 50, **wanted: Unpack[Filter]) -> builtins.list[Run]:
        """The newest runs first. For the next page, pass the last one's id as `before`."""
        page = _page(before, limit)
        with self._database.connect() as connection:
            return [self._handle(run) for run in runs.find(connection, filters.alternatives(wanted), *page)]

    def threads(
        self, *, tenant: str | None = None, before: str | None = None, limit: int = 50
    ) -> builtins.list[ThreadInfo]:
        """Those with the newest message first. For the next page, pass the last one's `last_run_id` as `before`."""
        page = _page(before, limit)
        with self._database.connect() as connection:
            return transcripts.find(connection, starts.check_label("tenant", tenant), *page)

    def thread_messages(self, thread: str, *, tenant: str | None = None) -> builtins.list[ModelMessage]:
        """The thread's transcript so far, which is empty before its first message."""
        with self._database.connect() as connection:
            return _parsed(transcripts.thread_messages(connection, *starts.thread_key(tenant, thread)))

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
        reader = waiting.Reader(self._database, run_id, after, follow)
        with self._feed.following(reader.run_id, threading.Event()) as follower:
            while not reader.done:
                tail = follower.wait(reader.after, waiting.LOOK_AGAIN_SECONDS) if reader.has_caught_up else None
                yield from reader.take(tail) if tail else reader.page()

    def messages(self, run_id: str) -> builtins.list[ModelMessage]:
        """The transcript so far, as Pydantic AI's `all_messages()` would give it, and then the pending messages."""
        with self._database.connect() as connection:
            return _parsed(transcripts.messages(connection, parse_id(run_id)))

    def logs(self, run_id: str, *, follow: bool = False) -> Iterator[str]:
        """What a command, or each command below a run, has printed. With `follow`, until the run ends."""
        reader = following.LogReader(self._database, run_id, follow)
        while not reader.done:
            if text := reader.page():
                yield text
            elif not reader.done:
                time.sleep(following.POLL_SECONDS)

    def report(self, run_id: str) -> dict[str, Any]:
        """A plan's or a job's fields, with each job's progress and evidence, as JSON values."""
        with self._database.connect() as connection:
            run = runs.get(connection, parse_id(run_id))
            return run.model_dump(mode="json") | reports.gather(connection, run, evidence=True).model_dump(mode="json")

    def merge(self, run_id: str, *, by: str | None = None) -> Run:
        """Have a job landed as its workspace stands, skipping its other stages. Returns the job, to be waited for."""
        with self._database.transaction() as connection:
            with locked(connection, parse_id(run_id)) as run:
                job_id = jobs.merge_by_hand(run, _who(by))
            return self._handle(runs.get(connection, job_id))

    def rework(self, run_id: str, note: str, *, by: str | None = None) -> Run:
        """Send a job's work back to its last agent with a note, however far it has got. Returns the job."""
        if not (text := _text(note, "The note") or "").strip():
            raise InvalidInput("The note is empty. Say what the agent is to change.")
        with self._database.transaction() as connection:
            with locked(connection, parse_id(run_id), _who(by)) as run:
                job_id = jobs.rework(run, text, _who(by))
            return self._handle(runs.get(connection, job_id))

    def skip(self, run_id: str, job: str | None = None, *, reason: str | None = None, by: str | None = None) -> Run:
        """Have a plan go on without a job. Give the job's id, or the plan's and the job's name. Returns the plan."""
        with self._database.transaction() as connection:
            with locked(connection, parse_id(run_id), _who(by)) as run:
                plan_id = jobs.skip(run, _text(job, "The job"), _text(reason, "The reason"), _who(by))
            return self._handle(runs.get(connection, plan_id))

    def cancel(self, run_id: str, *, by: str | None = None) -> builtins.list[str]:
        """End the run and its descendants, and return their ids. A turn in flight is stopped first."""
        with self._database.transaction() as connection:
            unreadable.discard_damaged(connection, run_id := parse_id(run_id))
            with locked(connection, run_id, _who(by)) as run:
                return trees.cancel(run)

    def pause(self, run_id: str, *, by: str | None = None) -> Run:
        """Let the turn in flight finish, and start no other until `resume`."""
        return self._control(run_id, controls.pause, by)

    def resume(self, run_id: str, *, budget: Budget | None = None, by: str | None = None) -> Run:
        """Let a paused or blocked run go on. `budget` sets the measures that it names, and None lifts one."""
        amounts = parse_budget(budget or {})

        def resume(run: LockedRun) -> None:
            if amounts:
                budgets.change(run, amounts)
            if not amounts or run.status == Status.PAUSED:
                controls.resume(run)

        return self._control(run_id, resume, by)

    def retry(self, run_id: str, *, keep_work: bool = False, by: str | None = None) -> Run:
        """Go on from the turn at which the run failed or was cancelled. Its finished calls are not repeated.

        A failed job starts over in a fresh workspace, unless `keep_work`.
        """
        return self._control(run_id, lambda run: controls.retry(run, keep_work), by)

    def cancel_all(self, *, by: str | None = None, **wanted: Unpack[Filter]) -> builtins.list[str]:
        """Cancel every live run that `list` would find. Returns the ids of all that this ended."""
        ended = []
        for run_id in self._ids(filters.live(wanted)):
            with suppress(RunNotFound):
                ended += self.cancel(run_id, by=by)
        return builtins.list(dict.fromkeys(ended))

    def retry_all(self, *, by: str | None = None, **wanted: Unpack[Filter]) -> builtins.list[str]:
        """Retry every run that `list` would find: the failed ones, unless `status` says cancelled. Returns their ids.

        Children whose failure was reported to their parents are passed over, unless `parent_id` names those.
        """
        retried = []
        for run_id in self._ids(filters.to_retry(wanted)):
            with suppress(RunNotFound, WrongStatus):
                retried.append(self.retry(run_id, by=by).id)
        return retried

    def approve(
        self, run_id: str, *, request: str | None = None, args: Mapping[str, Any] | None = None, by: str | None = None
    ) -> Run:
        """Let a call run, with other arguments if `args` gives them. `request` is needed only if several are open."""
        if not isinstance(args, Mapping | None):
            raise InvalidInput(f"args must be all of the call's arguments by name, not a {type(args).__name__}.")
        return self._answer(run_id, request, "approved", by, args=checked(args, "args"))

    def deny(self, run_id: str, reason: str | None = None, *, request: str | None = None, by: str | None = None) -> Run:
        """Refuse a call. The model is told the reason."""
        return self._answer(run_id, request, "denied", by, reason=_text(reason, "The reason"))

    def supply(self, run_id: str, result: Any, *, request: str | None = None, by: str | None = None) -> Run:
        """Give the result of a call that was made outside the run."""
        return self._answer(run_id, request, "supplied", by, result=checked(result, "The result"))

    def send(
        self,
        run_id: str,
        text: starts.Prompt = None,
        *,
        end: bool = False,
        request: str | None = None,
        by: str | None = None,
        key: str | None = None,
    ) -> Run:
        """Steer the run at its next turn, or answer its wait for a message. `end` makes this a chat's last message."""
        content, key = starts.prompt_data(text, "The message") or None, starts.check_label("key", key)
        if not (content or end):
            raise InvalidInput("The message is empty. Give a text, or `end` to end a chat.")

        def send(run: LockedRun) -> None:
            addressee = jobs.addressee(run) if kinds.of(run).has_jobs and request is None else run
            controls.send(addressee, content, end, _who(by), request, key)

        return self._control(run_id, send)

    def follow_up(self, run_id: str, prompt: starts.Prompt, *, model: str | None = None, key: str | None = None) -> Run:
        """Continue an ended run's conversation, as a new run."""
        with self._database.transaction() as connection:
            return self._handle(forks.follow_up(connection, parse_id(run_id), prompt, model, key))

    def fork(
        self, run_id: str, turn: int, prompt: starts.Prompt = None, *, model: str | None = None, key: str | None = None
    ) -> Run:
        """A new run with this one's first `turn` turns. `prompt` follows those, or at 0 replaces the first prompt."""
        with self._database.transaction() as connection:
            return self._handle(forks.fork(connection, parse_id(run_id), turn, prompt, model, key))

    def set_limit(
        self, subject: str, *, concurrency: int | None = None, rate: str | None = None, hours: str | None = None
    ) -> None:
        """Replace the fleet-wide limit on a subject such as "agent:auditor". With no rule, this lifts it."""
        with dispatch.changing_limit(self._database, subject) as connection:
            limits.put(connection, subject, concurrency, rate, hours)

    def limits(self) -> builtins.list[Limit]:
        """The limits and cooldowns in force."""
        with self._database.connect() as connection:
            return [*limits.in_force(connection).values()]

    def usage(
        self,
        by: str | Sequence[str] = "day",
        *,
        since: times.Duration | datetime = "30d",
        tenant: str | None = None,
        agent: str | None = None,
        model: str | None = None,
    ) -> builtins.list[UsageRow]:
        """Spend, tokens and runs, by any of day, tenant, agent and model. `since` is rounded down to a day in UTC."""
        return usage.read(self._database, by, since, {"tenant": tenant, "agent": agent, "model": model})

    def prune(self, older_than: times.Duration, *, dry_run: bool = False) -> int:
        """Delete each tree whose runs all ended this long ago, and return the number of runs."""
        return sum(pruning.prune(self._database, times.seconds(older_than, "older_than"), dry_run=dry_run))

    def erase(self, run_id: str) -> int:
        """Delete a run that has ended, with all below it, and return the number of runs."""
        return pruning.erase(self._database, parse_id(run_id))

    def erase_thread(self, thread: str, *, tenant: str | None = None) -> int:
        """Delete a thread's runs, with their follow-ups and forks, and return the number of runs. None may be live."""
        return pruning.erase_thread(self._database, *starts.thread_key(tenant, thread))

    def erase_tenant(self, tenant: str) -> int:
        """Delete a tenant's runs, tokens and limit, and return the number of runs. None may be live."""
        return pruning.erase_tenant(self._database, starts.check_label("tenant", tenant or "") or "")

    def _start_plan(self, file: reading.PlanFile, text: str, parent_id: str | None, options: PlanOptions) -> Run:
        order = file.order(text)
        with self._database.transaction() as connection:
            if parent_id is None:
                return self._handle(creation.create(connection, orders.plan_run(order, **options)))
            with locked(connection, parse_id(parent_id)) as run:
                return self._handle(jobs.attach(run, file, order, **options))

    def _has_key(self, key: str, tenant: str | None) -> bool:
        with self._database.connect() as connection:
            return runs.exists(connection, None, tenant=tenant or "", key=key)

    def _ids(self, conditions: builtins.list[Any]) -> builtins.list[str]:
        with self._database.connect() as connection:
            return runs.ids(connection, conditions)

    def _answer(self, run_id: str, request: str | None, decision: str, by: str | None, **details: Any) -> Run:
        return self._control(run_id, lambda run: controls.answer(run, request, decision, _who(by), **details))

    def _control(self, run_id: str, change: Callable[[LockedRun], None], by: str | None = None) -> Run:
        run_id = parse_id(run_id)
        with self._database.transaction() as connection:
            with locked(connection, run_id, _who(by)) as run:
                change(run)
            return self._handle(runs.get(connection, run_id))

    def _handle(self, info: RunInfo) -> Run:
        run = Run.model_construct(**vars(info))
        run._client = self
        return run

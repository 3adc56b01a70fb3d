"""The steps of one attempt at a call: which stored step each of them is, and when the call can only wait."""

from __future__ import annotations

import asyncio
import inspect
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from turnkeeper import times
from turnkeeper.encoding import digest
from turnkeeper.errors import InvalidInput
from turnkeeper.model import RunError
from turnkeeper.starts import check_label
from turnkeeper_workers.engine.outcomes import Block, Fail, Outcome, Wait
from turnkeeper_workers.engine.turn import Changes
from turnkeeper_workers.steps import context
from turnkeeper_workers.steps.failures import Failures
from turnkeeper_workers.steps.mailbox import Answer
from turnkeeper_workers.steps.parking import Caller, most_urgent
from turnkeeper_workers.steps.task_tree import Branch, branch, here

if TYPE_CHECKING:
    from turnkeeper_workers.steps.calls import Call

_SIDE_WORK_SECONDS = 30.0
"""How long a call that waits is kept going for its other tasks. One of them may be a library's, and never end."""
_CANCEL_SECONDS = 1.0
"""A step that its caller has cancelled before is held back as long again, and this much more."""
_WITH_EFFECTS = ("step", "child", "start")
_SPELLED = {"step": "step()", "child": "run_child()", "start": "start_child()", "result": "Child.result()"}


def scope_for(function: str, *, waits: bool = True) -> StepScope:
    call = context.running(function)
    if branch.get() is None or asyncio.get_running_loop() is not call.steps.bridge.loop.loop:
        raise InvalidInput(f"The {call} must be `async def` to wait, to take steps or to start children.")
    outer: Call | None = call
    while waits and outer:
        if outer.unsafe:
            raise InvalidInput(
                f"The {outer} is unsafe to repeat, so it may not wait: what waits starts again from its top. "
                f"Move the wait out of the {outer.noun}."
            )
        outer = outer.caller
    return call.scope


class StepScope(Caller):
    def __init__(self, call: Call) -> None:
        super().__init__()
        self.call, self.steps = call, call.steps
        self.has_parked: asyncio.Future[None] = asyncio.Future()
        self._asked: list[str] = []
        self._claimed: set[str] = set()
        self._names: set[str] = set()
        self.failures = Failures(self.steps.final_failures)
        self._latest: dict[Branch, tuple[str, float]] = {}
        self._lull: asyncio.Future[None] | None = None
        self._parked_at = 0.0
        self._was_idle = self.is_closed = False

    async def match(self, sort: str, name: str | None, arguments: str = "", agent: str = "") -> tuple[str, Changes]:
        """The step's slot in the journal, and the write that notes it there if it is new."""
        self.check_open()
        identity = {"sort": sort, "mark": digest(f"{sort} {arguments}")[:16]} | ({"agent": agent} if agent else {})
        slot, changes = await (self._by_arguments(identity) if name is None else self._by_name(name, identity))
        self._claimed.add(slot)
        self.failures.note_step(here(), f'"{name or agent}"' if sort in _WITH_EFFECTS else None)
        if (seconds := self.steps.journal.get(slot).get("cancelled_after")) is not None:
            with self.counting():
                await asyncio.sleep(seconds + _CANCEL_SECONDS)
        self._latest[here()] = slot, time.monotonic()
        return slot, changes

    def check_open(self) -> None:
        """A task that the call has left behind takes no step. Nor does a `finally` that runs because the turn ends."""
        if self.is_closed:
            raise asyncio.CancelledError

    @contextmanager
    def cancellable(self, *request_ids: str) -> Iterator[None]:
        """Around the step that was last matched. One that loses a race has to lose it again on the next attempt."""
        try:
            yield
        except asyncio.CancelledError:
            if not self.is_closed:
                (slot, began), mailbox = self._latest[here()], self.steps.mailbox
                changes = self.steps.journal.extend(slot, cancelled_after=round(time.monotonic() - began, 3))
                changes.closes += mailbox.withdraw(request_ids)
                mailbox.save_soon(changes)
            raise

    def expect(self, place: str) -> str:
        """The id of a request that this call makes."""
        self._asked.append(self.steps.request_id(place))
        return self._asked[-1]

    def request(self, place: str, kind: str, timeout: times.Duration | None, **details: Any) -> dict[str, Any]:
        return {"id": self.expect(place), "kind": kind, "tool": self.call.name, "timeout": timeout, **details}

    async def answer_to(self, request: dict[str, Any], along: Changes | None = None) -> Answer:
        with self.cancellable(request["id"]):
            return await self.steps.mailbox.ask(request, along) or await self.park(Wait())

    async def park(self, outcome: Outcome) -> NoReturn:
        await self._hold(asyncio.Future(), outcome)
        raise AssertionError

    def withdraw(self) -> list[str]:
        """The requests that are still open when the call ends, as the loser of a race is."""
        return self.steps.mailbox.withdraw(self._asked)

    def end_with(self, error: BaseException) -> Changes:
        self.is_closed = True
        return self.failures.forget(error)

    @property
    def parked(self) -> list[Outcome]:
        return [each.parked for each in (self.call.root, *self.call.root.live.values()) if each.parked]

    def at_rest(self) -> Outcome | None:
        """What the turn has to end with, if nothing more will happen in the call. Ask again after a moment if not."""
        root, parked = self.call.root, self.parked
        is_impatient = time.monotonic() - max(self._parked_at, self.idle_since) > _SIDE_WORK_SECONDS
        is_idle = (
            bool(parked)
            and root.is_idle
            and not self.active
            and (is_impatient or (all(each.is_idle for each in root.live.values()) and not self.call.has_busy_threads))
        )
        # A task that has just ended wakes its waiters a moment later, so one look is not enough.
        is_at_rest, self._was_idle = is_idle and self._was_idle, is_idle
        if is_at_rest and self._lull:
            lull, self._lull, self._was_idle = self._lull, None, False
            lull.set_result(None)
            return None
        return most_urgent(parked) if is_at_rest else None

    def close(self, *, was_cancelled: bool) -> None:
        """Cancel the tasks that would otherwise wait for ever."""
        self.is_closed = True
        for task, each in list(self.call.root.live.items()):
            if each.parked or (was_cancelled and self._claimed):
                task.cancel()

    async def _by_name(self, name: str, identity: dict[str, str]) -> tuple[str, Changes]:
        check_label("A step's name", name)
        if name in self._names:
            await self._refuse(
                f'The {self.call} has two steps named "{name}". Give each its own name, such as f"{name} {{number}}".'
            )
        self._names.add(name)
        journal = self.steps.journal
        if (slot := self._stored.get(("name", name), [None])[0]) is None:
            # It may have been stored before it was given its name.
            slot = next(iter(self._unclaimed(identity["mark"])), None) or self._slot(f"name {name}")
            return slot, journal.extend(slot, name=name, **identity)
        if (was := _spelled(journal.get(slot))) != (now := _spelled(identity)):
            await self._refuse(
                f'The step "{name}" was stored as {was}, and is now {now}. Give the new one another name.'
            )
        return slot, Changes()

    async def _by_arguments(self, identity: dict[str, str]) -> tuple[str, Changes]:
        """Tasks need not come in the same order twice, so a stored step with the same arguments is preferred."""
        task, journal, agent = here(), self.steps.journal, identity.get("agent")
        slot = self._slot(task.next_place(identity["sort"]))
        if agent:
            # Each agent's children are counted apart. In a journal with no `sort`, all were counted together.
            own, stored = self._slot(task.next_place(f"{identity['sort']} {agent}")), journal.get(slot)
            slot = slot if "sort" not in stored and stored.get("agent") == agent else own
        if alike := self._unclaimed(identity["mark"]):
            return slot if slot in alike else alike[0], Changes()
        if task is not self.call.root and journal.get(slot) and slot not in self._claimed:
            self._lull = self._lull or asyncio.Future()
            await self._hold(asyncio.shield(self._lull), Wait())  # Until the other tasks have claimed what is theirs.
        site = {} if self.call.is_strict else {"site": _call_site()}
        while slot in self._claimed or "name" in (entry := journal.get(slot)) or self._is_another(entry, site):
            slot += "+"
        if not journal.get(slot):
            return slot, journal.put(slot, identity | site)
        if self.call.is_strict:
            await self.park(Block(self._asking_for_a_name(identity)))
        changes = Changes() if journal.get(slot).get("changed") else journal.extend(slot, changed=True)
        data = {"turn": self.steps.number, "tool": self.call.name, "step": _spelled(identity)}
        changes.events += [("step.changed", data)] if changes.records else []
        return slot, changes

    def _is_another(self, stored: dict[str, Any], site: dict[str, str]) -> bool:
        """Once it is approved, a tool may take another branch than the one that asked."""
        return bool(stored) and self.call.steps_slot != self.call.slot and stored.get("site") != site["site"]

    def _asking_for_a_name(self, identity: dict[str, str]) -> str:
        return (
            f"The {self.call} has started again, and calls {_spelled(identity)} with other arguments than the step "
            'that is stored at that place. Give it a name, with step="...", and it runs as a new step. Or restore its '
            f"arguments, and the stored one counts. Then: turnkeeper resume {self.steps.turn.run.id}"
        )

    async def _refuse(self, message: str) -> NoReturn:
        await self.park(Fail(RunError(type="StepConflict", message=message)))

    def _slot(self, place: str) -> str:
        return f"{self.call.steps_slot}/{digest(place)[:16]}"

    def _unclaimed(self, mark: str) -> list[str]:
        return [slot for slot in self._stored.get(("mark", mark), ()) if slot not in self._claimed]

    @cached_property
    def _stored(self) -> dict[tuple[str, str], list[str]]:
        """The slots of earlier attempts, by name or else by mark."""
        slots = defaultdict(list)
        for slot, entry in self.steps.journal.steps_of(self.call.steps_slot).items():
            slots[("name", entry["name"]) if "name" in entry else ("mark", entry["mark"])].append(slot)
        return slots

    async def _hold(self, until: asyncio.Future[None], outcome: Outcome) -> None:
        self.check_open()
        task = here()
        task.parked, self._parked_at = outcome, time.monotonic()
        if not self.has_parked.done():
            self.has_parked.set_result(None)
        try:
            await until
        finally:
            task.parked = None


def _call_site() -> str:
    """The lines of the user's code that have led here within this task, each counted from its function's first."""
    lines = []
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code is Branch.send.__code__:
            break
        if not frame.f_globals.get("__name__", "").startswith("turnkeeper_workers"):
            lines.append(f"{frame.f_code.co_name}+{line - frame.f_code.co_firstlineno}")
    return digest(" ".join(lines))[:8]


def _spelled(identity: dict[str, Any]) -> str:
    sort, _, child = identity["sort"].partition(" ")
    whose = identity.get("agent") or child
    return _SPELLED.get(sort, f"{sort}()") + (f' of "{whose}"' if whose else "")

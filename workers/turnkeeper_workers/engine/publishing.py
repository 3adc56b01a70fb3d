"""One pass of a dispatcher over the ready runs: it publishes those that may go, and files the rest."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial

import sqlalchemy as sa

from turnkeeper.store.fleet import backlog, dispatch, limits, workers
from turnkeeper.store.fleet.backlog import FREE, Arrivals, Gate, Lane
from turnkeeper.store.run.filters import Only
from turnkeeper.store.turn.claims import Ticket
from turnkeeper_workers.engine.fairness import Choice, choose
from turnkeeper_workers.engine.limiter import Limiter

SLOT_SECONDS = 0.25
"""A slot that another worker frees is announced to nobody, so a dispatcher with a lane that waits looks again."""
_SPARE_LANES = 32
"""A gate's page has this many more than there is room for, since some may be held, or have turns in flight."""


class Pass:
    """Unless it is `locked`, it sees only the arrivals, knows no limit and files nothing."""

    def __init__(
        self,
        connection: sa.Connection,
        me: workers.Worker,
        only: Only | None,
        room: Callable[[list[dispatch.Load]], Counter[str]],
        *,
        locked: bool,
        has_limits: bool,
    ) -> None:
        self.tickets: list[Ticket] = []
        self.crowded = False
        """A run was left for want of room."""
        self.look_again = math.inf
        """Seconds until another pass may find more to do."""
        self._connection, self._me, self._only, self._files = connection, me, only, locked and not only
        self._now = backlog.lock(connection) if locked else datetime.now(UTC)
        self._loads = dispatch.load(connection)
        self._room = room(self._loads)
        self._limiter = Limiter(partial(limits.with_paces, connection) if has_limits else None, self._loads, self._now)
        self._due: set[Gate] = set()
        self._filed: dict[Lane, str] = {}
        """The lanes that were read from the backlog, each with the subject that held it."""
        self._long: set[Gate] = set()
        """The gates whose pages were full."""
        self._full: list[str] = []
        self._has_more = False

    def run(self, outlook: dispatch.Outlook, *, lightest: bool) -> None:
        arrivals = {} if self._only else outlook.arrivals
        if arrivals is None:
            arrivals = backlog.arrivals(self._connection, self._me.queues)
            self._has_more = sum(map(len, arrivals.values())) == backlog.ARRIVALS_A_PASS
        lanes = backlog.lanes_within(self._connection, self._me.queues, self._only) if self._only else [*arrivals]
        subjects = self._subjects(lanes)
        # A gate may have come due since the outlook, and its lanes have waited longer than the arrivals.
        if self._files and (outlook.has_gate_due or outlook.next_gate is not None):
            self._read_backlog(lightest)
            subjects = self._subjects(self._filed) | subjects
        are_all_known = not (self._only or self._due or self._has_more)

        def heads(lane: Lane, limit: int) -> list[str]:
            return arrivals[lane][:limit] if are_all_known else backlog.heads(self._connection, lane, limit, self._only)

        in_flight: Counter[str] = Counter()
        for load in self._loads:
            in_flight[load.tenant] += load.runs
            if not load.limited and self._limiter.applies(load.subjects):
                dispatch.mark_limited(self._connection, load.subjects)
        # Beside a long backlog, an arrival is filed first: its tenant's higher priorities may not have been read.
        choice = choose(
            {it: subjects[it] for it in self._filed} if self._long else subjects,
            self._room,
            in_flight,
            self._limiter,
            heads,
        )
        self._publish(choice, subjects)
        if self._files:
            self._file(choice, arrivals, subjects)
        else:
            self._note(map(self._limiter.hold, subjects.values()))

    def _subjects(self, lanes: Iterable[Lane]) -> dict[Lane, list[str]]:
        found = {
            lane: limits.subjects_of(lane.queue, lane.tenant, [*lane.asked_subjects], self._me.subjects[lane.queue])
            for lane in lanes
        }
        self._limiter.learn(*found.values())
        return found

    def _read_backlog(self, lightest: bool) -> None:
        page, queues, self._full = max(0, *self._room.values()) + _SPARE_LANES, self._me.queues, self._limiter.full()
        self._due, self._filed = backlog.at_the_gates(self._connection, queues, self._full, page, lightest=lightest)
        sizes = Counter((subject, lane.queue) for lane, subject in self._filed.items())
        self._long = {gate for gate, size in sizes.items() if size == page}
        self._has_more |= bool(self._long) or len(self._due) >= backlog.GATES_A_PASS
        if self._long:
            self._filed |= backlog.above(self._connection, self._filed, self._due)

    def _publish(self, choice: Choice, subjects: dict[Lane, list[str]]) -> None:
        self.crowded = choice.crowded
        for lane, run_ids in choice.runs.items():
            is_limited = self._limiter.applies(subjects[lane])
            self.tickets += dispatch.mark_published(self._connection, run_ids, subjects[lane], is_limited)
        limits.set_paces(self._connection, self._limiter.new_paces)

    def _file(self, choice: Choice, arrivals: Arrivals, subjects: dict[Lane, list[str]]) -> None:
        sent = {ticket.run_id for ticket in self.tickets}
        served = Counter(lane.tenant for lane, run_ids in choice.runs.items() for _ in run_ids)
        left = {lane: rest for lane, ids in arrivals.items() if (rest := [each for each in ids if each not in sent])}
        has_filed = bool(left) and backlog.file(self._connection, left) > 0
        holds = {lane: self._hold(lane, subjects[lane]) for lane in (*self._filed, *left)}
        moved = {lane for lane, subject in self._filed.items() if holds[lane].subject != subject}
        if changed := {
            lane: it for lane, it in holds.items() if lane in left or lane in moved or lane.tenant in served
        }:
            backlog.place(self._connection, changed, served, self._now)
        # A gate that is due stays as it is, unless its lanes have a time to wait for, or all still wait for a slot.
        still_full = {gate for gate in self._due if gate[0] in self._full} - {
            (self._filed[it], it.queue) for it in moved
        }
        unchanged = self._due - still_full
        opening = {(hold.subject, lane.queue): hold.until for lane, hold in holds.items()}
        if opening := {gate: at for gate, at in opening.items() if at > self._now or gate not in unchanged}:
            backlog.set_gates(self._connection, opening)
        emptied = choice.emptied & holds.keys()
        staying = {(holds[lane].subject, lane.queue) for lane in holds.keys() - emptied}
        deserted = {subject for subject, _ in (self._due | opening.keys()) - staying}
        backlog.drop_empty(self._connection, [lane.id for lane in emptied], deserted)
        self._note(holds.values())
        if self._has_more and (has_filed or moved or emptied or opening or deserted):
            self.look_again = 0

    def _hold(self, lane: Lane, subjects: list[str]) -> backlog.Hold:
        """Many lanes under one limit stay behind its gate while that is open, or each turn would move them all."""
        hold, before = self._limiter.hold(subjects), self._filed.get(lane, "")
        stays = (before, lane.queue) in self._long and before in subjects and self._limiter.applies([before])
        return backlog.Hold(before, self._now) if hold is FREE and stays else hold

    def _note(self, holds: Iterable[backlog.Hold]) -> None:
        waits = ((hold.until - self._now).total_seconds() or SLOT_SECONDS for hold in holds if hold is not FREE)
        self.look_again = min(waits, default=math.inf)

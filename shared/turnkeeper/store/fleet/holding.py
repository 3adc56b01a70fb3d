"""What holds runs that are ready, and which limits could hold none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from turnkeeper import queues, times
from turnkeeper.model import Limit, Status
from turnkeeper.plans.rules import closest
from turnkeeper.store.db import tables
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.vault import has_request
from turnkeeper.store.fleet import dispatch, limits, workers

_runs = tables.runs.c
_MOST_WAITS = 2000
_RECENT_RUNS = 1000


def causes(connection: sa.Connection, tenant: str | None) -> Counter[str]:
    """How many runs each holds."""
    own = [] if tenant is None else [_runs.tenant == tenant]
    alive, in_force = [each for each in workers.alive(connection) if not each.draining], limits.in_force(connection)
    defaults = {queue: each.subjects.get(queue, []) for each in alive for queue in each.queues}
    loads, slots, clock = dispatch.load(connection), workers.slots_by_queue(alive), connection.scalar(sa.select(now()))
    in_flight: Counter[str] = Counter()
    for load in loads:
        in_flight.update(dict.fromkeys((*load.subjects, load.queue), load.runs))
    found: Counter[str] = Counter()
    alike = (_runs.queue, _runs.tenant, _runs.asked_subjects)
    queued = sa.select(*alike, sa.func.count()).where(tables.LIVE, _runs.status == Status.QUEUED, *own)
    for queue, whose, asked, count in connection.execute(queued.group_by(*alike)):
        applying = limits.applying(in_force, limits.subjects_of(queue, whose, asked, defaults.get(queue, ())))
        binding = [it for name, limit in applying.items() if (it := _how(limit, in_flight[name], clock))]
        if queue not in defaults:
            found[queues.why_unserved(queue)] += count
        elif binding:
            found[" ".join(binding)] += count
        elif in_flight[queue] >= slots[queue]:
            found[f"Every slot for {queues.agent_of(queue) or queues.repo_of(queue)} is taken."] += count
    asks = has_request(_runs.waiting_for, "capacity")
    for waits in connection.scalars(sa.select(_runs.waiting_for).where(tables.LIVE, asks, *own).limit(_MOST_WAITS)):
        found.update(_named(each["on"]) for each in waits if each["kind"] == "capacity")
    return found


def unmatched(connection: sa.Connection, subjects: Iterable[str]) -> dict[str, str]:
    """A warning for each that no worker and no recent run has."""
    known = {limits.EACH_TENANT, *connection.scalars(sa.select(tables.holds.c.name).distinct())}
    for worker in workers.alive(connection):
        known.update(
            it for queue in worker.queues for it in limits.subjects_of(queue, None, [], worker.subjects.get(queue, ()))
        )
    recent = sa.select(_runs.queue, _runs.tenant, _runs.asked_subjects, _runs.subjects).order_by(
        _runs.created_at.desc()
    )
    for run in connection.execute(recent.limit(_RECENT_RUNS)):
        known.update(limits.subjects_of(run.queue, run.tenant, run.asked_subjects, ()), run.subjects)
    for part in ("tenant", "agent"):
        known.update(f"{part}:{name}" for name in connection.scalars(sa.select(tables.usage.c[part]).distinct()))
    return {
        subject: f"No worker or recent run matches {subject}."
        + (f" Did you mean {close}?" if (close := closest(subject, known, 0.8)) else "")
        for subject in subjects
        if subject not in known
    }


def _how(limit: Limit, in_flight: int, clock: datetime | None) -> str | None:
    if limit.cooldown_until:
        return f"{limit.subject} is cooling down until {limit.cooldown_until:%F %X} UTC."
    if limit.hours and clock and clock not in times.Hours.parse(limit.hours):
        return f"{limit.subject} runs only {limit.hours}."
    if limit.concurrency is not None and in_flight >= limit.concurrency:
        return f"{limit.subject} allows {limit.concurrency} at once."
    return f"{limit.subject} allows {limit.rate}." if limit.rate else None


def _named(holds: list[str]) -> str:
    words = {
        "lock": 'the lock "{}"',
        "agent": 'the agent "{}"',
        "plan": "a slot of their plan",
        "merge": "another merge",
    }
    kinds = (each.partition(":") for each in holds)
    return f"They wait for {' or '.join(words.get(kind, '{}').format(name) for kind, _, name in kinds)}."

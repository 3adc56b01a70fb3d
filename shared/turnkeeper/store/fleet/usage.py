"""The fleet's usage by day. A turn pays nothing for it: each run's own totals are added to it afterwards, once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from turnkeeper import kinds, times
from turnkeeper.errors import InvalidInput
from turnkeeper.model import Usage, UsageRow
from turnkeeper.starts import check_label
from turnkeeper.store.db import tables
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.dialects import insert

GROUPS = ("day", "tenant", "agent", "model")
_runs, _usage = tables.runs.c, tables.usage.c
_AMOUNTS = [column.name for column in _usage if column.name not in GROUPS]
_MEASURES = [name for name in _AMOUNTS if name in Usage.model_fields]
_BATCH = 1000

_FIELDS = ("id", "kind", "name", "tenant", "usage", "tallied", "created_at", "updated_at", "ended_at")
_RUNS = sa.select(*(_runs[name] for name in _FIELDS)).with_for_update(key_share=True, skip_locked=True)
_HAS_GROWN = sa.type_coerce(_runs.usage, sa.Text) != sa.func.coalesce(sa.type_coerce(_runs.tallied, sa.Text), "{}")
_DUE = (
    _RUNS.where(tables.UNTALLIED).order_by(_runs.ended_at).limit(_BATCH),
    _RUNS.where(tables.LIVE, tables.of_kind(lambda kind: kind.runs_user_code), _HAS_GROWN).limit(_BATCH),
)


def tally(database: Database) -> None:
    """Bring it up to date. What a run has used since the last time counts on the day of its last change."""
    for due in _DUE:
        while _tally_some(database, due) == _BATCH:
            pass


def read(database: Database, by: str | Sequence[str], since: Any, only: Mapping[str, str | None]) -> list[UsageRow]:
    """Days in their order, and within a day the largest spend first."""
    groups = list(dict.fromkeys([by] if isinstance(by, str) else by))
    if unknown := [name for name in groups if name not in GROUPS]:
        raise InvalidInput(f"Usage goes by any of {', '.join(GROUPS)}, and not by {unknown[0]!r:.80}.")
    wanted = [_usage[name] == check_label(name, value) for name, value in only.items() if value is not None]
    runs = _usage.model_runs if "model" in groups or only.get("model") else _usage.runs
    keys, sums = [_usage[name] for name in groups], (sa.func.sum(_usage[name]).label(name) for name in _MEASURES)
    query = sa.select(*keys, sa.func.sum(runs).label("runs"), *sums).where(_usage.day >= first_day(since), *wanted)
    order = [*[_usage.day] * ("day" in groups), sa.desc("usd"), sa.desc("runs"), *keys]
    tally(database)
    with database.connect() as connection:
        rows = connection.execute(query.group_by(*keys).order_by(*order)).mappings().all()
    return [
        UsageRow(**{name: row[name] or None for name in groups}, runs=row["runs"], usage=Usage.of(dict(row)))
        for row in rows
        if row["runs"] or _has_used({name: row[name] for name in _MEASURES})
    ]


def first_day(since: Any) -> str:
    moment = times.moment(since, "since") or 0
    start = moment if isinstance(moment, datetime) else datetime.now(UTC) - timedelta(seconds=moment)
    return _day(start)


def _tally_some(database: Database, due: sa.Select[Any]) -> int:
    with database.connect() as connection:  # On SQLite, a transaction would take the lock for writing.
        if connection.execute(due.limit(1)).first() is None:
            return 0
    with database.transaction() as connection:
        rows = connection.execute(due).all()
        amounts: defaultdict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        for row in rows:
            _add(amounts, row)
        if amounts:
            statement = insert(connection, tables.usage)
            totals = {name: _usage[name] + statement.excluded[name] for name in _AMOUNTS}
            # In one order, or two workers could deadlock.
            new = [
                dict(zip(GROUPS, key, strict=True)) | {it: amounts[key][it] for it in _AMOUNTS}
                for key in sorted(amounts)
            ]
            connection.execute(statement.on_conflict_do_update(index_elements=GROUPS, set_=totals), new)
        noted = sa.update(tables.runs).values(tallied=_runs.usage, is_tallied=_runs.ended_at.is_not(None))
        connection.execute(noted.where(_runs.id.in_([row.id for row in rows])))
    return len(rows)


def _add(amounts: Mapping[tuple[str, ...], Counter[str]], run: Any) -> None:
    if kinds.of(run).runs_user_code:
        agent = run.name
    elif kinds.of(run).has_process and any(map(run.usage.get, ("agent", *_MEASURES))):
        agent = run.usage.get("agent", "")
    else:
        return
    now, before = _by_model(run.usage), _by_model(run.tallied or {})
    if run.tallied is None:
        amounts[_day(run.created_at), run.tenant, agent, ""]["runs"] += 1
    for model in now.keys() | before.keys():
        row = amounts[_day(run.updated_at), run.tenant, agent, model]
        row.update({name: now.get(model, {}).get(name, 0) - before.get(model, {}).get(name, 0) for name in _MEASURES})
        row["model_runs"] += _has_used(now.get(model, {})) - _has_used(before.get(model, {}))


def _by_model(usage: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """What no model accounts for is under the empty name."""
    models: dict[str, dict[str, float]] = usage.get("models", {})
    rest = {name: usage.get(name, 0) - sum(each.get(name, 0) for each in models.values()) for name in _MEASURES}
    return models | {"": rest | {"usd": round(rest["usd"], 9)}}


def _has_used(amounts: Mapping[str, float]) -> bool:
    return any(amount for name, amount in amounts.items() if name != "tool_calls")


def _day(moment: datetime) -> str:
    return moment.astimezone(UTC).date().isoformat()

"""Fleet-wide limits and cooldowns."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import cache
from typing import Any

import sqlalchemy as sa

from turnkeeper import queues, times
from turnkeeper.errors import InvalidInput
from turnkeeper.model import Limit
from turnkeeper.starts import check_label
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.dialects import insert
from turnkeeper.store.db.tables import limits

SUBJECTS = ("agent", "tenant", "model", "provider", "account", "group")
EACH_TENANT = "tenant:*"

_RULES = (limits.c.concurrency, limits.c.rate, limits.c.hours)
_HAS_RULE = sa.or_(*(rule.is_not(None) for rule in _RULES))
_COOLING = limits.c.cooldown_until > now()
ANY_IN_FORCE = sa.exists().where(_HAS_RULE | _COOLING)
_SHOWN = (limits.c.subject, *_RULES, sa.case((_COOLING, limits.c.cooldown_until)).label("cooldown_until"))
_IN_FORCE = sa.select(*_SHOWN).where(_HAS_RULE | _COOLING).order_by(limits.c.subject)
_OF_SUBJECTS = sa.select(*_SHOWN, limits.c.next_at, (_HAS_RULE | _COOLING).label("is_in_force")).where(
    limits.c.subject.in_(sa.bindparam("subjects", expanding=True))
)


def subjects_of(queue: str, tenant: str | None, asked: list[str], defaults: Iterable[str]) -> list[str]:
    """All that a limit can name about a run. A model that its start names replaces the agent's own."""
    has_model = any(subject.startswith("model:") for subject in asked)
    kept = (subject for subject in defaults if subject.startswith("group:") or not has_model)
    named = {"agent": queues.agent_of(queue), "tenant": tenant}
    # The key of a model that is given by name is that of the worker's environment.
    accounts = (f"account:{each.removeprefix('provider:')}:default" for each in asked if each.startswith("provider:"))
    return sorted({*(f"{kind}:{name}" for kind, name in named.items() if name), *asked, *accounts, *kept})


def applying(in_force: Mapping[str, Limit], subjects: Iterable[str]) -> dict[str, Limit]:
    """The limit on each subject that has one. `tenant:*` holds for each tenant that has none of its own."""
    found = {
        each: in_force.get(each) or (each.startswith("tenant:") and in_force.get(EACH_TENANT)) for each in subjects
    }
    return {subject: limit for subject, limit in found.items() if limit}


def put(connection: sa.Connection, subject: str, concurrency: int | None, rate: str | None, hours: str | None) -> None:
    """Replace the subject's limit, which also ends its cooldown, and for a provider those of its accounts."""
    _check(subject, concurrency, rate, hours)
    _upsert(connection, subject, concurrency=concurrency, rate=rate, hours=hours, cooldown_until=None, next_at=None)
    if subject.startswith("provider:"):
        accounts = limits.c.subject.startswith(f"account:{subject.partition(':')[2]}:", autoescape=True)
        connection.execute(sa.update(limits).where(accounts).values(cooldown_until=None))


def amend(connection: sa.Connection, subject: str, rules: Mapping[str, Any]) -> None:
    """Set these rules, or with None remove one. The subject's others stay, and so does its cooldown."""
    _check(subject, *map(rules.get, ("concurrency", "rate", "hours")))
    _upsert(connection, subject, **rules, **({"next_at": None} if "rate" in rules else {}))


def _check(subject: str, concurrency: int | None, rate: str | None, hours: str | None) -> None:
    kind, _, name = str(check_label("A limit's subject", subject)).partition(":")
    if kind not in SUBJECTS or not name:
        raise InvalidInput(
            f"A limit's subject is one of {', '.join(f'{each}:NAME' for each in SUBJECTS)}, not {subject!r}."
        )
    if concurrency is not None and (type(concurrency) is not int or not 0 <= concurrency < 2**31):
        raise InvalidInput(f"concurrency must be a whole number of at least 0, not {concurrency!r:.80}.")
    if rate is not None:
        times.interval(rate)
    if hours is not None:
        times.Hours.parse(hours)


def cool_down(connection: sa.Connection, subject: str, until: datetime) -> None:
    statement = insert(connection, limits).values(subject=subject, cooldown_until=until)
    longer = limits.c.cooldown_until.is_(None) | (limits.c.cooldown_until < statement.excluded.cooldown_until)
    connection.execute(
        statement.on_conflict_do_update(index_elements=["subject"], set_={"cooldown_until": until}, where=longer)
    )


def in_force(connection: sa.Connection, subjects: Collection[str] | None = None) -> dict[str, Limit]:
    """All of them, or those that can apply to these subjects."""
    if subjects is not None:
        return with_paces(connection, subjects)[0]
    return {row["subject"]: Limit(**row) for row in connection.execute(_IN_FORCE).mappings()}


def with_paces(connection: sa.Connection, subjects: Collection[str]) -> tuple[dict[str, Limit], dict[str, datetime]]:
    """The limits that can apply to these subjects, and when each one's rate allows its next turn."""
    rows = connection.execute(_OF_SUBJECTS, {"subjects": [EACH_TENANT, *subjects]}).all()
    found = {row.subject: Limit.model_validate(row, from_attributes=True) for row in rows if row.is_in_force}
    return found, {row.subject: row.next_at for row in rows if row.next_at}


def set_paces(connection: sa.Connection, paces: Mapping[str, datetime]) -> None:
    if paces:
        rows = [{"subject": subject, "next_at": paces[subject]} for subject in sorted(paces)]
        connection.execute(_setting(connection.dialect.name, ("next_at",)), rows)


def _upsert(connection: sa.Connection, subject: str, **values: Any) -> None:
    connection.execute(_setting(connection.dialect.name, tuple(values)), {"subject": subject, **values})


@cache
def _setting(dialect: str, columns: tuple[str, ...]) -> sa.Executable:
    new = insert(dialect, limits)
    return new.on_conflict_do_update(index_elements=["subject"], set_={name: new.excluded[name] for name in columns})

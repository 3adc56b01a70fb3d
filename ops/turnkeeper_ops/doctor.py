"""Checks of an installation. None of them changes the database."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import redis
import sqlalchemy as sa

from turnkeeper import Settings, StoreUnavailable, queues
from turnkeeper.redaction import redact
from turnkeeper.store.coding import hosts
from turnkeeper.store.db import health, schema
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import hooks, workers

Level = Literal["ok", "warning", "problem"]
_OLDEST_GIT = [2, 38]


@dataclass
class Finding:
    level: Level
    subject: str
    detail: str
    fix: str | None = None


def examine(settings: Settings) -> Iterator[Finding]:
    yield Finding("ok", "mode", f"Embedded, in {settings.home}." if settings.embedded else "Fleet.")
    try:
        yield from _database(Database(settings))
    except StoreUnavailable as error:
        yield Finding("problem", "database", f"{error}.", "Start it, or correct TURNKEEPER_DATABASE_URL.")
    if not settings.embedded:
        yield from _redis(settings)
    yield from _git()


def _database(database: Database) -> Iterator[Finding]:
    with database.unchecked() as connection:
        found = schema.revision(connection)
        yield Finding("ok", "database", f"{database} answers.")
        for name in health.durability_turned_off(connection):
            yield Finding("problem", "database", f"{name} is off, so a crash can lose stored results.", "Turn it on.")
        yield _schema(connection, found)
        if found == schema.HEAD:
            yield from _work(connection, database.settings)
            room = health.spare_connections(connection)
            if room is not None and room < database.settings.database_connections:
                detail = f"It has room for {room} more connections, which is too few for another worker."
                yield Finding("warning", "database", detail, "Raise max_connections.")


def _schema(connection: sa.Connection, found: int) -> Finding:
    if found == 0 and not health.can_create_tables(connection):
        return Finding("problem", "schema", "The role may not create tables.", "GRANT CREATE ON SCHEMA public to it.")
    if found == 0:
        return Finding("ok", "schema", "The database is fresh, and sets itself up at its first use.")
    if found > schema.HEAD:
        return Finding("problem", "schema", f"Schema {found} is newer than {schema.HEAD}.", "Upgrade Turnkeeper here.")
    if found < schema.HEAD:
        return Finding("problem", "schema", f"Schema {found} is older than {schema.HEAD}.", "Run: turnkeeper migrate")
    return Finding("ok", "schema", f"Schema {found} is current.")


def _work(connection: sa.Connection, settings: Settings) -> Iterator[Finding]:
    alive = workers.alive(connection)
    served = workers.slots_by_queue(alive)
    yield Finding("ok", "workers", f"{len(alive)} alive, with {sum(each.slots for each in alive)} slots.")
    for task, count in hooks.overdue(connection):
        detail = f"{count} calls of the hook {task} have not succeeded."
        yield Finding("problem", "hooks", detail, "Start a worker that has the task, or see why it fails.")
    for queue, count in health.queued_by_queue(connection):
        if queue not in served:
            lack, fix = queues.unserved(queue)
            level: Level = "warning" if settings.embedded else "problem"
            yield Finding(level, "workers", f"{lack}, and {count} of its runs are queued.", fix)
    for queue in set(hosts.pinned_queues(connection)) - set(served):
        detail = f"The host {queues.host_of(queue)} has live jobs and no worker."
        yield Finding("warning", "hosts", detail, "Start a worker with its home, or cancel them.")
    if blocked := health.blocked(connection):
        yield Finding("warning", "runs", f"{blocked} are blocked.", "See: turnkeeper ls --status blocked")


def _git() -> Iterator[Finding]:
    said = subprocess.run(["git", "version"], capture_output=True, text=True).stdout if shutil.which("git") else ""
    if [int(part) for part in re.findall(r"\d+", said)[:2]] < _OLDEST_GIT:
        yield Finding("warning", "git", "Jobs need git 2.38 or later, and this machine lacks it.", "Install it.")


def _redis(settings: Settings) -> Iterator[Finding]:
    if settings.redis_url is None:
        yield Finding("problem", "redis", "Workers need Redis for their leases.", "Set TURNKEEPER_REDIS_URL.")
        return
    yield from _of_a_redis("redis", settings.redis_url.get_secret_value())
    if settings.broker_url and (url := settings.broker_url.get_secret_value()).startswith(("redis://", "rediss://")):
        yield from _of_a_redis("broker", url)
    elif settings.broker_url:
        yield Finding("warning", "broker", "It is not Redis, and was not checked.")


def _of_a_redis(subject: str, url: str) -> Iterator[Finding]:
    try:
        server = redis.Redis.from_url(url, socket_timeout=3, socket_connect_timeout=3)
        memory: Any = server.info("memory")
    except (redis.RedisError, ValueError) as error:
        yield Finding("problem", subject, redact(str(error)), f"Start it, or correct TURNKEEPER_{subject.upper()}_URL.")
        return
    yield Finding("ok", subject, "Redis answers.")
    if memory.get("maxmemory") and (policy := memory.get("maxmemory_policy")) != "noeviction":
        detail = f"Its policy {policy} can evict a live lease, and the calls in flight would then run twice."
        yield Finding("problem", subject, detail, "Set maxmemory-policy noeviction.")

"""Checks of an installation. None of them changes the database."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import redis
import sqlalchemy as sa

from turnkeeper import Settings, StoreUnavailable, TurnkeeperError, queues, redis_urls
from turnkeeper.encryption import Keys
from turnkeeper.redaction import redact
from turnkeeper.store.coding import hosts
from turnkeeper.store.db import health, key_use, schema
from turnkeeper.store.db.blob_stores import open_store
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import hooks, workers

Level = Literal["ok", "warning", "problem"]
_OLDEST_GIT = [2, 38]
_NEWEST_PYTHON = (3, 14)
_FIXES = {
    "too many clients|connection slots|too many connections": "Raise max_connections, or put a pooler in front.",
    "No space left|disk is full": "Free some of its disk, or run: turnkeeper prune",
    "read-only": "Give the primary's address, or let it take writes again.",
    "timeout expired": "It is frozen or overloaded, or the network drops its packets.",
}


@dataclass
class Finding:
    level: Level
    subject: str
    detail: str
    fix: str | None = None


def examine(settings: Settings) -> Iterator[Finding]:
    yield Finding("ok", "mode", f"Embedded, in {settings.home}." if settings.embedded else "Fleet.")
    yield from _trying("database", _database(settings), "Start it, or correct TURNKEEPER_DATABASE_URL.")
    if settings.database_direct_url and not settings.embedded:
        yield from _trying("pooler", _direct(settings), "Correct TURNKEEPER_DATABASE_DIRECT_URL.")
    if not settings.embedded:
        yield from _redis(settings)
    yield from _trying("blobs", _blobs(settings), "Start it, or correct TURNKEEPER_BLOB_URL.")
    yield from _machine(settings)


def _trying(subject: str, findings: Iterator[Finding], if_away: str | None = None) -> Iterator[Finding]:
    try:
        yield from findings
    except TurnkeeperError as error:
        is_away = isinstance(error, StoreUnavailable)
        fix = next((fix for cause, fix in _FIXES.items() if re.search(cause, str(error))), if_away)
        yield Finding("problem", subject, f"{str(error).rstrip('.')}.", fix if is_away else None)


def _database(settings: Settings) -> Iterator[Finding]:
    database = Database(settings)
    with database.unchecked() as connection:
        found = schema.revision(connection)
        yield Finding("ok", "database", f"{database} answers.")
        if database.is_pooled and not settings.database_direct_url:
            detail = "The database is behind a pooler, so processes poll it ten times a second."
            yield Finding("warning", "pooler", detail, "To spare that, set TURNKEEPER_DATABASE_DIRECT_URL.")
        for name in health.durability_turned_off(connection):
            yield Finding("problem", "database", f"{name} is off, so a crash can lose stored results.", "Turn it on.")
        yield _schema(connection, found)
        if found != schema.HEAD:
            return
        if tables := health.unusable_tables(connection):
            fix = "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public to it."
            yield Finding("problem", "schema", f"The role may not read and write {', '.join(tables)}.", fix)
            return
        yield from _trying("encryption", _encryption(connection, database.vault.keys))
        yield from _work(connection, settings)
        room = health.spare_connections(connection)
        if room is not None and room < settings.database_connections and not database.is_pooled:
            detail = f"It has room for {room} more connections, which is too few for another worker."
            yield Finding("warning", "database", detail, "Raise max_connections.")
    with database.unchecked() as connection:
        health.try_a_write(connection)


def _direct(settings: Settings) -> Iterator[Finding]:
    with (database := Database(settings, direct=True)).unchecked() as connection:
        if database.is_pooled:
            yield Finding("warning", "pooler", f"{database} is a pooler too.", "Give the server's own address.")
        else:
            yield Finding(
                "ok", "pooler", f"{database} delivers notifications, and has schema {schema.revision(connection)}."
            )


def _encryption(connection: sa.Connection, keys: Keys) -> Iterator[Finding]:
    key_use.check(connection, keys)
    if key_use.known_keys(connection) - {keys.first} or (keys.first and key_use.has_others(connection, keys.first)):
        yield Finding("warning", "encryption", "Not all is under the first key.", "Run: turnkeeper encrypt")
    else:
        yield Finding("ok", "encryption", f"On, with the key {keys.first}." if keys.first else "Off.")


def _blobs(settings: Settings) -> Iterator[Finding]:
    if settings.blob_url and (store := open_store(settings)):
        store.put(path := f"doctor-{secrets.token_hex(8)}", b"")
        store.has(path)
        store.delete(path)
        yield Finding("ok", "blobs", f"{store} takes big values.")


def _schema(connection: sa.Connection, found: int) -> Finding:
    if found == 0 and not health.can_create_tables(connection):
        return Finding(
            "problem",
            "schema",
            "The role may not create tables.",
            "GRANT CREATE ON SCHEMA public to it, or migrate as a role that may.",
        )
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
    for name, count in health.retrying(connection):
        detail = f"{count} runs of {name} wait out an error, such as a provider's."
        yield Finding("warning", "runs", detail, "See: turnkeeper ls --status waiting")
    if blocked := health.blocked(connection):
        yield Finding("warning", "runs", f"{blocked} are blocked.", "See: turnkeeper ls --status blocked")


def _machine(settings: Settings) -> Iterator[Finding]:
    if sys.version_info[:2] > _NEWEST_PYTHON:
        yield Finding("warning", "python", "It is newer than any that Turnkeeper is tested on.")
    if not os.access(next(it for it in (settings.home, *settings.home.parents) if os.access(it, os.F_OK)), os.W_OK):
        detail = f"This user cannot write to {settings.home}, which embedded mode and jobs need."
        yield Finding("warning", "home", detail, "Set TURNKEEPER_HOME to a writable folder.")
    said = subprocess.run(["git", "version"], capture_output=True, text=True).stdout if shutil.which("git") else ""
    if [int(part) for part in re.findall(r"\d+", said)[:2]] < _OLDEST_GIT:
        yield Finding("warning", "git", "Jobs need git 2.38 or later, and this machine lacks it.", "Install it.")


def _redis(settings: Settings) -> Iterator[Finding]:
    if settings.redis_url is None:
        yield Finding("problem", "redis", "Workers need Redis for their leases.", "Set TURNKEEPER_REDIS_URL.")
        return
    yield from _trying("redis", _of_a_redis("redis", settings.redis_url.get_secret_value()))
    if settings.broker_url:
        is_redis = (url := settings.broker_url.get_secret_value()).startswith(("redis://", "rediss://"))
        yield from _trying("broker", _of_a_redis("broker", url) if is_redis else _of_another_broker(url))


def _of_a_redis(subject: str, url: str) -> Iterator[Finding]:
    url = redis_urls.verified(url)
    try:
        info: Any = redis.Redis.from_url(url, socket_timeout=3, socket_connect_timeout=3).info()
    except (redis.RedisError, ValueError, TypeError) as error:
        fix = f"Start it, or correct TURNKEEPER_{subject.upper()}_URL."
        trust = "For a private authority, add ?ssl_ca_certs=FILE to the URL."
        yield Finding("problem", subject, redact(str(error)), trust if "CERTIFICATE_VERIFY" in str(error) else fix)
        return
    redis_urls.check_mode(info)
    yield Finding("ok", subject, f"{'Valkey' if 'valkey_version' in info else 'Redis'} answers.")
    if "ssl_cert_reqs=none" in url:
        yield Finding("warning", subject, "Its certificate is not checked.", "Remove ssl_cert_reqs from the URL.")
    if info.get("role") != "master":
        yield Finding("problem", subject, "It is a replica, which takes no writes.", "Give the primary's address.")
    if (most := info.get("maxmemory")) and (policy := info.get("maxmemory_policy")) != "noeviction":
        detail = f"Its policy {policy} can evict leases and tickets, and has evicted {info.get('evicted_keys')} keys."
        yield Finding("problem", subject, detail, "Set maxmemory-policy noeviction.")
    elif most and info["used_memory"] >= most:
        yield Finding("problem", subject, "It is at maxmemory, so no turn starts.", "Raise that, or free memory.")


def _of_another_broker(url: str) -> Iterator[Finding]:
    from kombu import Connection

    try:
        with Connection(url, connect_timeout=3) as connection:
            connection.connect()
    except Exception as error:  # Each transport has errors of its own.
        yield Finding("problem", "broker", redact(str(error)), "Start it, or correct TURNKEEPER_BROKER_URL.")
    else:
        yield Finding("ok", "broker", "It answers.")

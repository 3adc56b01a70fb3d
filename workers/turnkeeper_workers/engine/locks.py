"""The locks behind leases. A lock is named for one turn, so a successor never finds its own held."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import Protocol

import filelock
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from turnkeeper import redis_urls
from turnkeeper.errors import InvalidInput
from turnkeeper.log import warn
from turnkeeper.settings import Settings, make_home

TurnId = tuple[str, int]
"""A run's id and an epoch."""


class LocksUnavailable(Exception):
    """Redis cannot be reached just now."""


class Kept(IntEnum):
    REFUSED = 0
    EXTENDED = 1
    TAKEN = 2


class Locks(Protocol):
    """A process's locks. It tells its own turns apart by itself."""

    suspect_after: float
    """A turn younger than this is not taken over, so it needs no lock yet."""
    is_evicting: bool
    """The server has lately dropped keys to make room, so a lock that is missing may be a live turn's."""

    def check(self) -> None:
        """Refuse a server that can never keep them."""

    def acquire(self, turn: TurnId) -> bool: ...

    def keep(self, turns: Sequence[TurnId]) -> list[Kept]:
        """Extend these locks, and take those that nobody has."""

    def release(self, turn: TurnId, *, urgent: bool) -> None:
        """One that is not urgent may be left to expire."""

    def abandoned(self, turns: Sequence[TurnId]) -> list[TurnId]:
        """The turns whose holders are gone for certain."""


def open_locks(settings: Settings) -> Locks:
    if settings.embedded:
        return FileLocks(make_home(settings) / "leases")
    if settings.redis_url is None:
        raise InvalidInput("A fleet's workers keep their leases in Redis. Set TURNKEEPER_REDIS_URL=redis://host:6379/0")
    return RedisLocks(settings.redis_url.get_secret_value(), settings.lease_seconds)


@contextmanager
def _reaching_redis() -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, OSError) as error:
        raise LocksUnavailable(f"Redis is unavailable: {error}") from None


class RedisLocks:
    # The age of a key that nothing deletes is the time since Redis was last wiped.
    _MEMORY = """
        local now = redis.call('TIME')
        now = now[1] + now[2] / 1e6
        redis.call('SET', KEYS[1], now, 'NX')
        return tostring(now - redis.call('GET', KEYS[1]))
    """

    # One round trip for all, since a busy process would be too slow to renew a thousand locks one by one.
    _KEEP = """
        local kept = {}
        for place, key in ipairs(KEYS) do
            local holder = redis.call('GET', key)
            kept[place] = holder == ARGV[1] and 1 or holder and 0 or 2
            if kept[place] > 0 then redis.call('SET', key, ARGV[1], 'PX', ARGV[2]) end
        end
        return kept
    """

    def __init__(self, url: str, seconds: float) -> None:
        self.suspect_after = seconds
        try:
            pool = redis.BlockingConnectionPool.from_url(
                redis_urls.verified(url),
                max_connections=16,
                timeout=5,
                socket_timeout=2,
                socket_connect_timeout=2,
                retry=Retry(NoBackoff(), 1),
            )
        except InvalidInput:
            raise
        except ValueError:
            raise InvalidInput("TURNKEEPER_REDIS_URL is not a URL. Its form is redis://:password@host:6379/0") from None
        self.redis = redis.Redis(connection_pool=pool)
        self._seconds = seconds
        self._token = secrets.token_hex(8)
        self._unreachable_at = self._evicted_at = float("-inf")
        self._evictions = 0
        self.is_evicting = False

    def check(self) -> None:
        with _reaching_redis():
            redis_urls.check_mode(self.redis.info("server"))

    def acquire(self, turn: TurnId) -> bool:
        return self.keep([turn]) != [Kept.REFUSED]

    def keep(self, turns: Sequence[TurnId]) -> list[Kept]:
        keys = [*map(self._key, turns)]
        with _reaching_redis():
            return [*map(Kept, self.redis.eval(self._KEEP, len(keys), *keys, self._token, round(self._seconds * 1000)))]

    def release(self, turn: TurnId, *, urgent: bool) -> None:
        if urgent:
            with suppress(LocksUnavailable), _reaching_redis():
                self.redis.lock(self._key(turn)).do_release(self._token)

    def abandoned(self, turns: Sequence[TurnId]) -> list[TurnId]:
        try:
            with _reaching_redis():
                # The locks are read first: a wipe between the two reads must show in the second.
                tokens: list[bytes | None] = self.redis.mget(map(self._key, turns)) if turns else []  # type: ignore[assignment]
                missing = [turn for turn, token in zip(turns, tokens, strict=True) if token is None]
                self._note_evictions()
                return missing if self._remembers_a_whole_lease(check_uptime=bool(missing)) else []
        except LocksUnavailable:
            self._unreachable_at = time.monotonic()
            raise

    def _note_evictions(self) -> None:
        before, self._evictions = self._evictions, self.redis.info("stats").get("evicted_keys", 0)
        if self._evictions > before:
            self._evicted_at = time.monotonic()
            warn("Redis has evicted keys, which delays runs", "Set its maxmemory-policy to noeviction.")
        self.is_evicting = time.monotonic() - self._evicted_at < self._seconds

    def _remembers_a_whole_lease(self, check_uptime: bool) -> bool:
        """After a wipe, a restart or an outage, live holders get one lease period to take their locks again."""
        ages = [float(self.redis.eval(self._MEMORY, 1, "turnkeeper:since")), time.monotonic() - self._unreachable_at]
        if check_uptime:
            # Whole seconds, counted from the start of a second.
            ages.append(self.redis.info("server")["uptime_in_seconds"] - 1)
        return min(ages) >= self._seconds

    @staticmethod
    def _key(turn: TurnId) -> str:
        return f"turnkeeper:lease:{turn[0]}:{turn[1]}"


class FileLocks:
    """The kernel releases one when its process dies, so it needs no renewal."""

    suspect_after = 0.0
    is_evicting = False

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[TurnId, filelock.BaseFileLock] = {}
        folder.mkdir(exist_ok=True)

    def check(self) -> None:
        pass

    def acquire(self, turn: TurnId) -> bool:
        lock = filelock.FileLock(self._folder / f"{turn[0]}.{turn[1]}", blocking=False, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            return False
        self._held[turn] = lock
        return True

    def keep(self, turns: Sequence[TurnId]) -> list[Kept]:
        return [Kept.EXTENDED for _ in turns]

    def release(self, turn: TurnId, *, urgent: bool) -> None:
        lock = self._held.pop(turn)
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()

    def abandoned(self, turns: Sequence[TurnId]) -> list[TurnId]:
        free = []
        for turn in turns:
            if self.acquire(turn):
                self.release(turn, urgent=True)
                free.append(turn)
        return free

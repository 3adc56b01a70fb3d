"""The locks behind leases. A lock is named for one turn, so a successor never finds its own held."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

import filelock
import redis
from redis.backoff import NoBackoff
from redis.exceptions import LockError
from redis.retry import Retry

from turnkeeper.errors import InvalidInput
from turnkeeper.settings import Settings, make_home

TurnId = tuple[str, int]
"""A run's id and an epoch."""


class LocksUnavailable(Exception):
    """Redis cannot be reached just now."""


class Lock(Protocol):
    def renew(self) -> bool:
        """Extend the lock. False means that it had vanished."""

    def acquire(self) -> bool: ...

    def release(self, urgent: bool = True) -> None: ...


class Locks(Protocol):
    suspect_after: float
    """A turn younger than this cannot have lost its lock."""

    def lock(self, turn: TurnId) -> Lock: ...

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
    except LockError:
        raise
    except (redis.RedisError, OSError) as error:
        raise LocksUnavailable(f"Redis is unavailable: {error}") from None


class RedisLock:
    def __init__(self, lock: redis.lock.Lock) -> None:
        self._lock = lock

    def acquire(self) -> bool:
        with _reaching_redis():
            return bool(self._lock.acquire())

    def renew(self) -> bool:
        try:
            with _reaching_redis():
                return bool(self._lock.reacquire())
        except LockError:
            return False

    def release(self, urgent: bool = True) -> None:
        if urgent:
            with suppress(LockError, LocksUnavailable), _reaching_redis():
                self._lock.release()


class RedisLocks:
    # The age of a key that nothing deletes is the time since Redis was last wiped.
    _MEMORY = """
        local now = redis.call('TIME')
        now = now[1] + now[2] / 1e6
        redis.call('SET', KEYS[1], now, 'NX')
        return tostring(now - redis.call('GET', KEYS[1]))
    """

    def __init__(self, url: str, seconds: float) -> None:
        self.suspect_after = seconds
        try:
            pool = redis.BlockingConnectionPool.from_url(
                url,
                max_connections=16,
                timeout=5,
                socket_timeout=2,
                socket_connect_timeout=2,
                retry=Retry(NoBackoff(), 1),
            )
        except ValueError:
            raise InvalidInput("TURNKEEPER_REDIS_URL is not a URL. Its form is redis://:password@host:6379/0") from None
        self.redis = redis.Redis(connection_pool=pool)
        self._seconds = seconds
        self._unreachable_at = float("-inf")

    def lock(self, turn: TurnId) -> Lock:
        return RedisLock(self.redis.lock(self._key(turn), timeout=self._seconds, blocking=False, thread_local=False))

    def abandoned(self, turns: Sequence[TurnId]) -> list[TurnId]:
        try:
            with _reaching_redis():
                # The locks are read first: a wipe between the two reads must show in the second.
                tokens: list[bytes | None] = self.redis.mget(map(self._key, turns)) if turns else []  # type: ignore[assignment]
                missing = [turn for turn, token in zip(turns, tokens, strict=True) if token is None]
                return missing if self._remembers_a_whole_lease(check_uptime=bool(missing)) else []
        except LocksUnavailable:
            self._unreachable_at = time.monotonic()
            raise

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


class FileLock:
    """The kernel releases it when its process dies, so it needs no renewal."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = filelock.FileLock(path, blocking=False, thread_local=False)

    def acquire(self) -> bool:
        try:
            self._lock.acquire()
        except filelock.Timeout:
            return False
        return True

    def renew(self) -> bool:
        return True

    def release(self, urgent: bool = True) -> None:
        self._path.unlink(missing_ok=True)
        self._lock.release()


class FileLocks:
    suspect_after = 0.0

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def lock(self, turn: TurnId) -> Lock:
        return FileLock(self._folder / f"{turn[0]}.{turn[1]}")

    def abandoned(self, turns: Sequence[TurnId]) -> list[TurnId]:
        free = []
        for turn in turns:
            if (lock := self.lock(turn)).acquire():
                lock.release()
                free.append(turn)
        return free

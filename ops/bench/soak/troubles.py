"""Faults in which a server or the network stays up and misbehaves. Each ends by putting things right."""

import contextlib
import os
import time

import psutil
import psycopg
import redis

from support.fleet import LEASE
from support.waiting import until

from .faults import turns_held

_THEIRS = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'turnkeeper'"
_SECONDS_TO_RECONNECT = 90


def fill_redis(rig, _, chance):
    def refusals():
        return rig.redis.client.info("errorstats").get("errorstat_OOM", {"count": 0})["count"]

    before = refusals()
    with _redis_set(rig, "maxmemory", 1):
        _last(chance)
    return {"refusals": refused} if (refused := refusals() - before) else None


def evict_from_redis(rig, _, chance):
    """Leases expire sooner than the filler does, so under the first policy they are the first to go."""
    client, policy = rig.redis.client, chance.choice(["volatile-ttl", "allkeys-random"])
    before, filler, over = client.info(), [], time.monotonic() + _seconds(chance)
    with _redis_set(rig, "maxmemory-policy", policy), _redis_set(rig, "maxmemory", before["used_memory"] + 2**19):
        while time.monotonic() < over:
            filler.append(os.urandom(8))
            with contextlib.suppress(redis.OutOfMemoryError):
                client.set(filler[-1], bytes(50_000), ex=3600)
            time.sleep(0.02)
    client.delete(*filler)
    return (
        {"policy": policy, "keys": keys} if (keys := client.info()["evicted_keys"] - before["evicted_keys"]) else None
    )


def freeze_postgres(rig, _, chance):
    server = psutil.Process(rig.postgres.popen.pid)
    with contextlib.ExitStack() as frozen:
        server.suspend()
        frozen.callback(server.resume)
        for process in server.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()
                frozen.callback(process.resume)
        return _last(chance)


def make_postgres_read_only(rig, _, chance):
    with psycopg.connect(rig.postgres.url(), autocommit=True) as connection:

        def set_read_only(value):
            connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            connection.execute("SELECT pg_reload_conf()")

        set_read_only("on")
        lasted = _last(chance)
        set_read_only("off")
    return lasted


def use_up_connections(rig, _, chance):
    with contextlib.ExitStack() as crowd:
        first = crowd.enter_context(psycopg.connect(rig.postgres.url(), autocommit=True))
        for _ in range(3):
            first.execute(_THEIRS)
            with contextlib.suppress(psycopg.OperationalError):
                while True:
                    crowd.callback(psycopg.connect(rig.postgres.url()).close)
        lasted = _last(chance)
    until(lambda: _takes_connections(rig), "PostgreSQL to take connections")
    return lasted


def slow_the_network(rig, _, chance):
    for proxy in rig.proxies:
        proxy.delay = 0.01
    lasted = _last(chance)
    for proxy in rig.proxies:
        proxy.delay = 0
    return lasted


def drop_connections_in_silence(rig, name, chance):
    """It lasts until the worker has found that out by itself, and has taken another turn."""
    if not (held := turns_held(rig, name, patience=1)):
        return None
    for proxy in rig.proxies:
        proxy.forget_connections()
    since = time.time()
    is_back = bool(turns_held(rig, name, patience=_SECONDS_TO_RECONNECT, after=since + LEASE))
    for proxy in rig.proxies:
        proxy.close_forgotten()
    return {"turns": held, "since": since, "is_back": is_back}


def take_the_provider_down(rig, _, chance):
    (mark := rig.folder / "provider-down").touch()
    lasted = _last(chance)
    mark.unlink()
    return lasted


def _seconds(chance):
    return round(chance.uniform(0.5, 2) * LEASE, 2)


def _last(chance):
    time.sleep(seconds := _seconds(chance))
    return {"seconds": seconds}


def _takes_connections(rig):
    with contextlib.suppress(psycopg.OperationalError):
        rig.postgres.ping()
        return True
    return False


@contextlib.contextmanager
def _redis_set(rig, name, value):
    before = rig.redis.client.config_get(name)[name]
    rig.redis.client.config_set(name, value)
    yield
    rig.redis.client.config_set(name, before)

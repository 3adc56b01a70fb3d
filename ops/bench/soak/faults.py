"""Signals, lost messages and crashes, each from its delivery to its repair."""

import json
import time
import uuid

import psutil

from support.fleet import LEASE
from support.waiting import until

_RUNNING = "SELECT id FROM turnkeeper_runs WHERE status = 'running' AND worker LIKE %s"
_CLAIMED_AFTER = f"{_RUNNING} AND published_at > to_timestamp(%s)"


def sigterm(rig, name, chance):
    if held := turns_held(rig, name, patience=1):
        rig.workers[name].kill("SIGTERM")
        rig.await_exit(name, 0)
        rig.start_workers([name])
        return {"turns": held}
    return None


def sigkill(rig, name, chance):
    if held := turns_held(rig, name, patience=1):
        rig.workers[name].kill("SIGKILL")
        rig.await_exit(name, -9)
        rig.start_workers([name])
        return {"turns": held}
    return None


def sigstop(rig, name, chance):
    """Most freezes last until the worker's turns are taken over. The others end at about that time."""
    if not (held := turns_held(rig, name, patience=1)):
        return None
    pid, since, brief = rig.pid(name), time.time(), chance.random() < 0.25
    rig.workers[name].kill("SIGSTOP")
    try:
        until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED, "the worker to freeze")
        if not brief:
            _within(5 * LEASE, lambda: not rig.finds(_RUNNING, f"%:{pid}:%"), pause=0.1)
        time.sleep(chance.uniform(0.25, 1.25) * (LEASE if brief else 1))
    finally:
        thawed = time.time()
        rig.workers[name].kill("SIGCONT")
    return {"turns": held, "worker": pid, "frozen": since, "thawed": thawed}


def drop_message(rig, _, chance):
    if taken := _take_message(rig):
        return {"queue": taken[0]}
    return None


def duplicate_message(rig, _, chance):
    if taken := _take_message(rig):
        queue, message = taken
        copy = json.loads(message)
        copy["properties"]["delivery_tag"] = str(uuid.uuid4())  # As when a publisher sends again.
        rig.redis.client.lpush(queue, message, json.dumps(copy))
        return {"queue": queue}
    return None


def wipe_redis(rig, _, chance):
    if keys := rig.redis.client.dbsize():
        rig.redis.client.flushall()
        return {"keys": keys}
    return None


def restart_redis(rig, _, chance):
    rig.redis.kill()
    return _bring_back(rig.redis, chance)


def restart_postgres(rig, _, chance):
    rig.postgres.crash()
    return _bring_back(rig.postgres, chance)


def restart_pooler(rig, _, chance):
    rig.pooler.kill()
    return _bring_back(rig.pooler, chance)


def cut_redis(rig, _, chance):
    if cut := sum(rig.redis.client.client_kill_filter(_type=kind, skipme=True) for kind in ("normal", "pubsub")):
        return {"connections": cut}
    return None


def cut_postgres(rig, _, chance):
    ended = rig.finds("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'turnkeeper'")
    if cut := ended.count((True,)):
        return {"connections": cut}
    return None


def turns_held(rig, name, patience, after=0):
    """A signal to an idle worker would prove little."""
    return len(_within(patience, lambda: rig.finds(_CLAIMED_AFTER, f"%:{rig.pid(name)}:%", after), pause=0.03))


def _within(seconds, condition, pause):
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
    return value


def _take_message(rig):
    """Queues are empty most of the time, so this waits in line with the workers."""
    served = rig.finds(
        "SELECT json_array_elements_text(queues::json) FROM turnkeeper_workers "
        "UNION SELECT 'turnkeeper.worker.' || id FROM turnkeeper_workers"
    )
    taken = served and rig.redis.client.brpop([queue for (queue,) in served], timeout=1)
    return taken and (taken[0].decode(), taken[1])


def _bring_back(server, chance):
    time.sleep(seconds := chance.uniform(0, 1.25 * LEASE))
    server.start()
    return {"seconds": round(seconds, 2)}

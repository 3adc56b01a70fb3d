"""What waiting runs cost in Redis and in idle CPU. Half wait for an approval, and half for a time.

Some are started and parked in the usual way. The rest are copies of those, made in the database to save an hour.
Two fleets idle side by side, one with no runs, so CPU is that of each one's processes.
"""

import asyncio

import redis

import load
import scripted
import servers
from contestants import turnkeeper
from measures import Plan, Trials
from patience import until
from script import Script
from sizes import Sizes

ROUNDS = 3
CONTESTANTS = ("turnkeeper",)

_SOURCE = "scripted.gated:agent"
_SCRIPT = Script(2)
_WAITING = "SELECT count(*) FROM turnkeeper_runs WHERE status = 'waiting'"
_COPY = """
INSERT INTO {table} SELECT copy.* FROM {table} AS original, copies,
json_populate_record(original, json_build_object('{key}', copies.id)) AS copy WHERE original.{key} = '{run}'
"""


async def trials(plan: Plan) -> Trials:
    with servers.scratch() as a, servers.scratch() as b, servers.fleet(a) as empty, servers.fleet(b) as full:
        async with (
            turnkeeper.on(empty, source=_SOURCE) as none,
            turnkeeper.on(full, source=_SOURCE) as many,
        ):
            for fleet in (empty, full):  # So that both workers have made their connections.
                await _approve(fleet, fleet.client.start(scripted.NAME, _SCRIPT.prompt, deps=scripted.DEPS).id)
            copy = await _fill(full, plan.sizes)
            await asyncio.sleep(2)
            for _ in range(plan.rounds):
                idle = await asyncio.gather(*(load.idle_ms(each, plan.sizes.idle_seconds) for each in (none, many)))
                figures = {"runs": full.database.query(_WAITING)[0][0], "idle_ms_none": idle[0], "idle_ms": idle[1]}
                yield "turnkeeper", figures | _in_redis(full, "") | _in_redis(empty, "_none")
            await _approve(full, copy)  # Shows that the copies are runs like any other.


async def _fill(fleet: servers.Fleet, sizes: Sizes) -> str:
    """Returns the id of a copy that waits for an approval."""
    start, database = fleet.client.start, fleet.database
    for _ in range(sizes.really_waiting // 2):
        delayed, asking = (
            start(scripted.NAME, _SCRIPT.prompt, deps=scripted.DEPS, delay=delay) for delay in ("1d", None)
        )
    await until(lambda: database.query(_WAITING) == [(sizes.really_waiting,)], "the runs to wait", 120, pause=0.25)
    count = (sizes.waiting - sizes.really_waiting) // 2
    for run in (delayed, asking):
        database.query("DROP TABLE IF EXISTS copies")
        database.query(f"CREATE TABLE copies AS SELECT gen_random_uuid()::text AS id FROM generate_series(1, {count})")
        for table, key in (("runs", "id"), ("records", "run_id"), ("events", "run_id")):
            database.query(_COPY.format(table=f"turnkeeper_{table}", key=key, run=run.id))
    database.settle()
    return database.query("SELECT id FROM copies LIMIT 1")[0][0]


async def _approve(fleet: servers.Fleet, run: str) -> None:
    # A request's id comes from its run's, so a copy asks a second time, under an id of its own.
    for _ in range(2):
        await until(lambda: fleet.client.get(run).status not in ("queued", "running"), "a run to stop", 60)
        if fleet.client.get(run).status == "waiting":
            fleet.client.approve(run)
    _SCRIPT.check(fleet.client.result(run, 60))


def _in_redis(fleet: servers.Fleet, suffix: str) -> load.Figures:
    """A message is an entry of a queue, or of the hash of those that a worker holds unacknowledged."""
    with redis.Redis.from_url(fleet.redis.url) as client:
        lengths = {b"list": client.llen, b"hash": client.hlen, b"zset": client.zcard, b"stream": client.xlen}
        keys = list(client.scan_iter())
        messages = sum(lengths[kind](key) for key in keys if (kind := client.type(key)) in lengths)
    return {f"keys{suffix}": len(keys), f"messages{suffix}": messages}

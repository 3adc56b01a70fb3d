"""What a turn costs PostgreSQL and Redis, from which follows where one of each tops out."""

import asyncio
import re

import redis

import load
import servers
from contestants import Contestant, turnkeeper
from measures import Plan, Trials

ROUNDS = 1
CONTESTANTS = ("turnkeeper",)

# Only a transaction that writes takes an id, and only its commit waits for the disk.
_WRITTEN = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint, (pg_current_wal_lsn() - '0/0')::bigint"
_STATEMENT = re.compile(rb"LOG:  (?:statement|execute [^:]*): ")


async def trials(plan: Plan) -> Trials:
    for _ in range(plan.rounds):
        with servers.scratch() as folder, servers.fleet(folder) as fleet:
            async with turnkeeper.on(fleet) as contestant:
                await load.warm_up(contestant)
                before = _counters(fleet)
                figures = await load.cost(contestant, load.SHORT, load.IN_FLIGHT, plan.sizes.seconds)
                figures |= {name: (now - before[name]) / figures["turns"] for name, now in _counters(fleet).items()}
                figures["statements"] = await _statements(fleet.database, contestant, plan.sizes.seconds / 2)
        yield "turnkeeper", figures


def _counters(fleet: servers.Fleet) -> dict[str, int]:
    [(commits, wal)] = fleet.database.query(_WRITTEN)
    with redis.Redis.from_url(fleet.redis.url) as client:
        stats = client.info("stats")
    return {
        "commits": commits,
        "wal_bytes": wal,
        "redis_commands": stats["total_commands_processed"],
        "redis_bytes": stats["total_net_input_bytes"] + stats["total_net_output_bytes"],
    }


async def _statements(database: servers.Database, contestant: Contestant, seconds: float) -> float:
    """Counted in the server's log, and apart from the rest, since logging costs CPU."""
    for statement in ("ALTER SYSTEM SET log_statement = 'all'", "SELECT pg_reload_conf()"):
        database.query(statement)
    await asyncio.sleep(0.2)
    start = database.log.stat().st_size
    turns = await load.drive(contestant, load.SHORT, load.IN_FLIGHT, seconds)
    return len(_STATEMENT.findall(database.log.read_bytes()[start:])) / turns

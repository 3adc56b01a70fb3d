"""Measures whether finished runs slow anything down: python ops/bench/history.py [SIZE...]

Each store has 50 live runs besides. All are served side by side, and each figure is a median of interleaved calls.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import psycopg
from fastapi.testclient import TestClient
from pydantic_ai import Agent
from turnkeeper_ops import create_web_app, metrics
from turnkeeper_workers.testing.stepper import Stepper

import servers
from scripted import NAME
from turnkeeper.store.fleet import tokens

_CALLS = 60
# One run in a thousand has failed. One name and one tenant are found only among the oldest runs.
_FILL = """
INSERT INTO turnkeeper_runs (id, kind, name, tenant, fingerprint, queue, lane, status, created_at, updated_at, ended_at,
    usage)
SELECT gen_random_uuid(), 'agent', CASE WHEN n <= 60 THEN 'old' ELSE 'scripted' END,
    CASE WHEN n <= 60 THEN 'old' ELSE 't' || n %% 10 END, '', 'turnkeeper.agent.scripted', '',
    CASE WHEN n <= 60 OR n %% 1000 = 0 THEN 'failed' ELSE 'completed' END, at, at, at,
    '{"requests":2,"input_tokens":200,"usd":0.01,"models":{"m' || n %% 3
    || '":{"requests":2,"input_tokens":200,"usd":0.01}}}'
FROM generate_series(1, %(size)s) AS n, LATERAL (SELECT now() - (%(size)s - n) * interval '1 second' AS at) AS moment
"""


def main() -> None:
    sizes = [int(word) for word in sys.argv[1:]] or [1000, 1_000_000]
    with ExitStack() as stack:
        stores = [_operations(stack, size) for size in sizes]
        print(f"| ms | {' | '.join(f'{size:,} runs' for size in sizes)} | ratio |\n|---|{'---|' * (len(sizes) + 1)}")
        for name in stores[0]:
            rounds = [[_milliseconds(store[name]) for store in stores] for _ in range(_CALLS)]
            medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
            print(f"| {name} | {' | '.join(f'{each:.1f}' for each in medians)} | {medians[-1] / medians[0]:.2f} |")


def _operations(stack: ExitStack, size: int) -> dict[str, Callable[[], object]]:
    fleet = stack.enter_context(servers.fleet(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
    client, settings = fleet.client, fleet.client._database.settings
    with psycopg.connect(fleet.database.url, autocommit=True) as connection:
        connection.execute(_FILL, {"size": size})
        for _ in range(50):
            client.start(NAME, "1", delay="1d")
        print(f"The first tally of {size:,} runs took {_milliseconds(client.usage) / 1000:.1f} s.", file=sys.stderr)
        connection.execute("VACUUM ANALYZE")
    stepper = Stepper([Agent("test", name=NAME)], settings)  # No run comes due.
    stack.callback(stepper.close)
    browser = stack.enter_context(TestClient(create_web_app(settings)))
    with client._database.transaction() as connection:
        _, secret = tokens.create(connection, "benchmark", ["read"])
    browser.post("/login", data={"token": secret})
    return {
        "ls": client.list,
        "ls --status failed": lambda: client.list(status="failed"),
        "ls --status waiting": lambda: client.list(status="waiting"),
        "ls --name": lambda: client.list(name="old"),
        "ls --tenant": lambda: client.list(tenant="old"),
        "the dashboard's run list": lambda: browser.get("/", follow_redirects=False).raise_for_status(),
        "usage --by model": lambda: client.usage("model"),
        "the dashboard's usage": lambda: browser.get("/usage", follow_redirects=False).raise_for_status(),
        "a dispatcher's scan and pass": stepper.dispatch,
        "the metrics": lambda: metrics.render(client._database),
    }


def _milliseconds(operation: Callable[[], object]) -> float:
    began = time.perf_counter()
    operation()
    return (time.perf_counter() - began) * 1000


if __name__ == "__main__":
    main()

"""Measures what encryption adds to a turn: python ops/bench/encrypted.py

The benchmark's scripted agent takes runs of 10 turns on two stores in turn, within this process.
"""

import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path

from turnkeeper_workers.testing.stepper import Stepper

import load
import scripted
import servers
from turnkeeper import Client, Settings
from turnkeeper.encryption import new_key

_ROUNDS = 150
_STORED = """SELECT (SELECT sum(pg_column_size(body)) FROM turnkeeper_records)
    + (SELECT sum(pg_column_size(data)) FROM turnkeeper_events)"""


def main() -> None:
    with ExitStack() as stack:
        stack.enter_context(servers.provider())
        build_agent, sides = import_module("scripted.pydantic_agent").build_agent, []
        for keys in (None, new_key()):
            fleet = stack.enter_context(servers.fleet(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
            settings = Settings(**dict(fleet.settings) | {"encryption_keys": keys})
            stepper = stack.enter_context(closing(Stepper([build_agent()], settings, remember=True)))
            sides.append((fleet, stack.enter_context(Client(settings)), stepper))
        rounds = [[_cpu(client, stepper) for _, client, stepper in sides] for _ in range(_ROUNDS)]
        plain, encrypted = (fleet.database.query(_STORED)[0][0] for fleet, *_ in sides)
    print(f"CPU ms a turn, without: {statistics.median(each[0] for each in rounds):.2f}")
    print(f"CPU with encryption against without: {statistics.median(each[1] / each[0] for each in rounds):.3f}")
    print(f"Stored values with against without: {encrypted / plain:.2f}")


def _cpu(client: Client, stepper: Stepper) -> float:
    began = time.process_time()
    run = client.start(scripted.NAME, load.SHORT.prompt, deps=scripted.DEPS)
    stepper.run()
    run.result(0)
    return (time.process_time() - began) * 1000 / load.SHORT.turns


if __name__ == "__main__":
    main()

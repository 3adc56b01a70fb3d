from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from real_model.downloads import model_file, server_program
from real_model.llama import Llama
from support.fleet import LEASE, Fleet
from support.probe import Probe
from support.servers import Postgres, Redis
from turnkeeper import Settings


@pytest.fixture
def probe(tmp_path: Path) -> Probe:
    return Probe(tmp_path)


@pytest.fixture
def llama(tmp_path: Path) -> Iterator[Llama]:
    server = Llama(server_program(), model_file(), tmp_path)
    yield server
    server.teardown()


@pytest.fixture
def fleet(llama: Llama, probe: Probe, tmp_path: Path) -> Iterator[Fleet]:
    with ExitStack() as stack:
        postgres = Postgres()
        stack.callback(postgres.teardown)
        redis = Redis(tmp_path)
        stack.callback(redis.teardown)
        database, home = postgres.new_database(), tmp_path / "home"
        fleet = Fleet(Settings(database_url=database, redis_url=redis.url, lease_seconds=LEASE, home=home), tmp_path)
        stack.callback(fleet.close)
        fleet.environment |= {"LLAMA_URL": llama.url, "PROBE": str(probe.folder)}
        yield fleet

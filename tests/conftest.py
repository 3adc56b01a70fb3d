import gc
import os

import pytest
from hypothesis import settings as hypothesis_settings
from pytest_celery import CeleryTestBroker

from support.fleet import LEASE, Fleet
from support.probe import Probe
from support.scripted import agent
from support.servers import Postgres, Redis
from turnkeeper import Client, Settings
from turnkeeper_workers.testing.stepper import Stepper

gc.set_threshold(50_000)  # As a worker does.
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def probe(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("TURNKEEPER_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PROBE", str(tmp_path))
    return Probe(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.teardown()


@pytest.fixture
def redis(tmp_path):
    server = Redis(tmp_path)
    yield server
    server.teardown()


@pytest.fixture
def embedded_settings(tmp_path):
    return Settings(home=tmp_path / "home")


@pytest.fixture
def fleet_settings(postgres, redis, tmp_path):
    postgres.revive()
    return Settings(
        database_url=postgres.new_database(), redis_url=redis.url, lease_seconds=LEASE, home=tmp_path / "home"
    )


@pytest.fixture(params=["embedded", "fleet"])
def settings(request):
    """One suite, on SQLite and on PostgreSQL."""
    return request.getfixturevalue(f"{request.param}_settings")


@pytest.fixture
def client(settings):
    with Client(settings) as client:
        yield client


@pytest.fixture
def make_stepper(settings):
    made = []

    def make(*agents, **options):
        made.append(Stepper(agents or [agent], settings, **options))
        return made[-1]

    yield make
    for stepper in made:
        stepper.close()


@pytest.fixture
def stepper(make_stepper):
    return make_stepper()


@pytest.fixture
def fleet(fleet_settings, tmp_path):
    fleet = Fleet(fleet_settings, tmp_path)
    yield fleet
    fleet.close()


@pytest.fixture
def embedded(embedded_settings, tmp_path):
    fleet = Fleet(embedded_settings, tmp_path)
    yield fleet
    fleet.close()


@pytest.fixture(params=["embedded", "fleet"])
def either(request):
    return request.getfixturevalue(request.param)


# pytest-celery's setup, on local processes in place of containers.


@pytest.fixture
def celery_broker(redis):
    return CeleryTestBroker(redis)


@pytest.fixture
def celery_backend_cluster():
    return None


@pytest.fixture
def celery_worker(fleet):
    return fleet.start_worker()

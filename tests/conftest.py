import contextlib
import gc
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings
from pydantic_ai import ModelMessagesTypeAdapter
from pytest_celery import CeleryTestBroker

from support import statements
from support.fleet import LEASE, Fleet
from support.forges import Gitea, MockGitHub
from support.probe import Probe
from support.repos import Repo
from support.scripted import agent
from support.servers import Postgres, Redis
from support.yard import Yard, kill_commands
from turnkeeper import Client, Settings
from turnkeeper.store.db.database import Database
from turnkeeper_workers.testing.stepper import Stepper

gc.set_threshold(50_000)  # As a worker does.
ModelMessagesTypeAdapter.rebuild()  # Or each fork of a crash test would build it.
statements.share_between_engines()
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "cold: start each program in a new interpreter, and not as a fork")
    config.addinivalue_line("markers", "fresh_database: start with no schema and no home, and not with a copy")


def pytest_collection_modifyitems(config, items):
    """LONG=1 adds the tests in long.txt, and LONG=only runs just those."""
    lines = (Path(__file__).parent / "long.txt").read_text().splitlines()
    is_long = re.compile("|".join(line for line in lines if line and not line.startswith("#"))).search
    if (wanted := os.environ.get("LONG")) != "1":
        left_out = [item for item in items if bool(is_long(item.nodeid)) != (wanted == "only")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def probe(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("TURNKEEPER_", "GH_TOKEN", "GITHUB_TOKEN"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PROBE", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)  # So git has no identity.
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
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


def migrate(**settings):
    database = Database(Settings(redis_url=None, **settings))
    database.check_schema()
    database.close()


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("migrated") / "home"
    migrate(database_url=None, home=home)
    return home


@pytest.fixture(scope="session")
def migrated_database(postgres):
    postgres.revive()
    postgres.execute("CREATE DATABASE migrated")
    migrate(database_url=postgres.url("migrated"))
    return "migrated"


@pytest.fixture
def fresh_database(request):
    return bool(request.node.get_closest_marker("fresh_database"))


@pytest.fixture
def cold(request):
    return bool(request.node.get_closest_marker("cold") or os.environ.get("COLD"))


@pytest.fixture
def embedded_settings(migrated_home, fresh_database, tmp_path):
    if not fresh_database:
        shutil.copytree(migrated_home, tmp_path / "home", dirs_exist_ok=True)
    return Settings(home=tmp_path / "home")


@pytest.fixture
def fleet_settings(postgres, migrated_database, fresh_database, redis, tmp_path):
    postgres.revive()
    url = postgres.new_database() if fresh_database else postgres.copy_database(migrated_database)
    return Settings(database_url=url, redis_url=redis.url, lease_seconds=LEASE, home=tmp_path / "home")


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
def fleet(fleet_settings, cold, tmp_path):
    fleet = Fleet(fleet_settings, tmp_path, cold)
    yield fleet
    fleet.close()


@pytest.fixture
def embedded(embedded_settings, cold, tmp_path):
    fleet = Fleet(embedded_settings, tmp_path, cold)
    yield fleet
    fleet.close()


@pytest.fixture
def closing():
    """Takes a server, a fleet or a client, and ends it with the test."""
    with contextlib.ExitStack() as stack:

        def close_later(thing):
            stack.callback(getattr(thing, "teardown", None) or thing.close)
            return thing

        yield close_later


@pytest.fixture
def fleet_with(closing, cold, tmp_path):
    """Makes a fleet on other settings."""

    def make(settings, **changes):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        return closing(Fleet(Settings(**dict(settings) | changes), folder, cold))

    return make


@pytest.fixture(params=["embedded", "fleet"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def repo(tmp_path):
    yield Repo(tmp_path)
    kill_commands(tmp_path)


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    if not shutil.which("gitea"):
        pytest.skip("Gitea is not installed. ops/forge.sh fetches it with conda.")
    with contextlib.closing(Gitea(tmp_path_factory.mktemp("gitea"))) as server:
        yield server


@pytest.fixture
def hosted(gitea, repo, monkeypatch):
    for name, value in gitea.environment.items():
        monkeypatch.setenv(name, value)
    return gitea.host(repo)


@pytest.fixture
def github(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", MockGitHub.token)
    with MockGitHub(repo, tmp_path) as mock:
        yield mock
        mock.shutdown()


@pytest.fixture
def yard(repo, embedded_settings):
    with contextlib.closing(Yard(embedded_settings)) as yard:
        yield yard


@pytest.fixture
def either_yard(repo, settings):
    """For what depends on the database."""
    with contextlib.closing(Yard(settings)) as yard:
        yield yard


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

"""Fixtures for the tests of commands, jobs and plans."""

import pytest

from support.repos import Repo
from support.yard import Yard, kill_commands


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """No git identity is set, here or for the workers. Ask for it before a fleet, which copies the environment."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    yield Repo(tmp_path)
    kill_commands(tmp_path)


@pytest.fixture
def yard(repo, embedded_settings):
    yard = Yard(embedded_settings)
    yield yard
    yard.close()


@pytest.fixture
def either_yard(repo, settings):
    """For what depends on the database."""
    yard = Yard(settings)
    yield yard
    yard.close()

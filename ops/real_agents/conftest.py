import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from real_agents.homes import furnish
from real_agents.server import ScriptedModel


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--record", action="store_true", help="Rewrite tests/presets/recorded.")


@pytest.fixture(scope="session", autouse=True)
def only_loopback() -> None:
    # Some kernels put idle tunnel devices in every namespace, so look at the routes and not at the devices.
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        pytest.exit("The CLIs could reach the network. Run these tests with ops/real_agents/check.", returncode=2)


@pytest.fixture
def model() -> Iterator[ScriptedModel]:
    server = ScriptedModel()
    yield server
    server.teardown()


@pytest.fixture
def environment(model: ScriptedModel, tmp_path: Path) -> dict[str, str]:
    """The whole environment of a process in which any of the three CLIs talks to `model`."""
    return furnish(tmp_path / "home", model.url)


@pytest.fixture
def workspace(environment: dict[str, str], tmp_path: Path) -> Path:
    """A git repository with one commit, on main."""
    folder = tmp_path / "workspace"
    folder.mkdir()
    (folder / "README.md").write_text("A project.\n")
    for command in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "Begin"]):
        subprocess.run(["git", *command], cwd=folder, env=environment, check=True)
    return folder

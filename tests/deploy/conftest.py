import pytest

from support.deployment import Machine


@pytest.fixture
def machine(embedded_settings, cold, tmp_path):
    machine = Machine(embedded_settings, tmp_path, cold)
    yield machine
    machine.close()

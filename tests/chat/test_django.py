"""Django, always in a process of its own: setting it up cannot be undone."""

import json
import socket
from pathlib import Path

import httpx2
import pytest

from support.processes import ROOT
from support.scripted import script
from support.waiting import until

DJANGO = {
    "PYTHONPATH": f"{Path(__file__).parent / 'django_app'}:{ROOT / 'tests'}",
    "DJANGO_SETTINGS_MODULE": "shop.settings",
}
pytestmark = pytest.mark.cold


def test_a_start_joins_djangos_transaction(either):
    process = either.spawn("python", "-m", "shop.ordering", **DJANGO)

    assert process.wait() == 0 and json.loads(process.logs()) == [0, 1, 1, 2, 2, 3, 4]
    said = [message.parts[0].content for message in either.client.thread_messages("t")]
    assert said == ["100% kept é"] * 2


def test_a_worker_sets_django_up_and_the_orm_outlasts_dropped_connections(fleet, postgres):
    def use_the_orm():
        started = [
            fleet.client.start(name, "Go" if "tool" in name else None) for name in ("sync_tool", "async_tool", "steps")
        ]
        return [str(run.result(30)) for run in started]

    def connections(what="pid"):
        with fleet.client._database.connect() as connection:
            return connection.exec_driver_sql(
                f"SELECT {what} FROM pg_stat_activity WHERE application_name = 'shop'"
            ).all()

    assert fleet.spawn("python", "-m", "django", "migrate", **DJANGO).wait() == 0
    fleet.start_worker(source="shop.agents", **DJANGO)
    assert use_the_orm() == ["1"] * 3
    connections("pg_terminate_backend(pid)")

    assert use_the_orm() == ["1"] * 3
    until(lambda: not connections(), "the worker to close Django's connections")


def test_settings_that_cannot_be_loaded_are_named(embedded):
    done = embedded.command("worker", "shop.agents", **DJANGO | {"DJANGO_SETTINGS_MODULE": "shop.gone"})

    assert done.returncode and "DJANGO_SETTINGS_MODULE=shop.gone" in done.stderr and "Traceback" not in done.stderr


def test_a_view_streams_under_asgi_too(embedded, probe):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = embedded.spawn(
        "uvicorn", "--factory", "django.core.asgi:get_asgi_application", "--port", str(port), **DJANGO
    )
    embedded.start_worker()
    until(lambda: "Uvicorn running" in server.logs(), "the server")
    body = {"messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": script()}]}]}

    with httpx2.stream("POST", f"http://127.0.0.1:{port}/", json=body, trust_env=False, timeout=60) as response:
        lines = response.iter_lines()
        assert any('"delta":"do"' in line for line in lines)
        probe.open("stream")
        assert [*filter(None, lines)][-1] == "data: [DONE]"

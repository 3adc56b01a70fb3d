"""The commands, as real processes."""

import json
import signal
import sys
from importlib import import_module
from unittest.mock import patch

import httpx2
import pytest

from support.waiting import until
from turnkeeper import InvalidInput


def serving(fleet, *arguments):
    process = fleet.spawn("turnkeeper", "serve", "--port", "0", "--json", *arguments)
    until(lambda: "}\n" in process.logs() or not process.ready(), "the server")
    return process, json.loads(process.logs().splitlines()[0])


def test_the_login_link_works_until_sigterm_which_also_ends_streams(embedded):
    process, printed = serving(embedded, "--access-log")
    run = embedded.client.start("nobody")
    assert printed["url"].startswith("http://127.0.0.1:")
    assert printed["login_url"] == f"{printed['url']}/login#token={printed['token']}"

    with httpx2.Client(base_url=printed["url"], trust_env=False, timeout=60) as api:
        assert api.get("/v1/runs").status_code == 401
        assert api.post("/login", data={"token": printed["token"]}).status_code == 303
        headers = {"Authorization": f"Bearer {printed['token']}"}
        with api.stream("GET", f"/v1/runs/{run.id}/events/stream", headers=headers) as stream:
            process.kill("SIGTERM")
            assert stream.read().startswith(b"retry:")

    assert process.wait() in (0, -signal.SIGTERM)
    log = process.logs().partition("\n")[2]
    assert "POST /login" in log and printed["token"] not in log and "Traceback" not in log
    assert embedded.json("token", "list") == []


def test_a_server_for_other_machines_prints_no_secret_and_takes_tokens_from_the_command(embedded):
    _, printed = serving(embedded, "--host", "0.0.0.0")
    port = printed["url"].rpartition(":")[2]
    made = embedded.json("token", "create", "shop", "--scope", "read,start", "--tenant", "acme", "--expires", "90d")

    def status():
        headers = {"Authorization": f"Bearer {made['token']}"}
        return httpx2.get(f"http://127.0.0.1:{port}/v1/runs", headers=headers, trust_env=False, timeout=60).status_code

    assert (printed["login_url"], printed["token"], status()) == (None, None, 200)
    [_, row] = embedded.command("token", "list").stdout.splitlines()
    assert row.split()[:4] == [made["id"], "shop", "read,start", "acme"]
    assert embedded.command("token", "revoke", made["id"]).returncode == 0
    assert status() == 401
    for words in (["revoke", made["token"]], ["create"], ["create", "shop", "--scope", "root"]):
        refused = embedded.command("token", *words)
        assert refused.returncode == 2 and made["token"] not in refused.stderr


def test_without_the_extra_only_serve_fails_and_names_it():
    import_module("turnkeeper_ops.cli.commands")  # So that nothing but our own modules is imported twice.
    with patch.dict(sys.modules, fastapi=None):
        for name in [name for name in sys.modules if name.startswith("turnkeeper_ops")]:
            del sys.modules[name]
        commands = import_module("turnkeeper_ops.cli.commands")

        with pytest.raises(InvalidInput, match=r"pip install '\.\[web\]'"):
            commands.serving.serve()

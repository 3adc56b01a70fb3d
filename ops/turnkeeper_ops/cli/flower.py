"""Flower, on the fleet's broker."""

from __future__ import annotations

import ipaddress
from importlib.util import find_spec
from typing import Annotated

import typer

from turnkeeper import Settings
from turnkeeper.errors import InvalidInput
from turnkeeper_ops.cli import options, output

_COLUMNS = "name,uuid,state,kwargs,result,received,runtime,worker"


def flower(
    host: Annotated[str, typer.Option(help="Any address but loopback needs a login.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5555,
    as_json: options.AsJson = False,
) -> None:
    """Show workers and turns in Flower. FLOWER_BASIC_AUTH=user:password gives it a login."""
    settings = Settings()
    if not (settings.broker_url or settings.redis_url):
        raise InvalidInput("Flower watches a fleet's broker, and embedded mode has none. Set TURNKEEPER_REDIS_URL.")
    if not find_spec("flower"):
        raise InvalidInput("Flower is not installed. In Turnkeeper's folder: pip install '.[flower]'")
    arguments = [f"--address={host}", f"--port={port}"]
    if not (_has_a_login(arguments) or _is_loopback(host)):
        raise InvalidInput(
            f"Anyone who can reach {host or 'this machine'} could use Flower. "
            "Set FLOWER_BASIC_AUTH=user:password, or leave out --host."
        )
    from turnkeeper_workers.worker.app import new_app

    if as_json:
        output.write_json({"host": host, "port": port})
    try:
        # In this process, since a `celery --broker URL` would show the password to every user of the machine.
        new_app(settings).start(["flower", *arguments])
    except OSError as error:
        raise InvalidInput(f"Cannot listen on {host}, port {port}: {error.strerror}. Give another.") from None


def _has_a_login(arguments: list[str]) -> bool:
    """Flower itself reads its variables and its file, so that the answer is the one that it will act on."""
    from flower import command  # type: ignore[import-untyped]

    command.options.tasks_columns = _COLUMNS
    try:
        command.apply_env_options()
        command.apply_options("flower", arguments)
    except (ValueError, OSError) as error:
        raise InvalidInput(f"A FLOWER_* variable is wrong: {error}") from None
    logins = command.options.basic_auth or []
    if not all(login.partition(":")[2] for login in logins):
        raise InvalidInput("FLOWER_BASIC_AUTH has a login with no password. Its form is user:password,user:password")
    return bool(logins or command.options.auth)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

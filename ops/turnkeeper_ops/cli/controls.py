"""The commands that steer a run."""

from __future__ import annotations

from typing import Annotated

import typer

from turnkeeper import Client
from turnkeeper_ops.cli import options, output


def cancel(run_id: options.RunId, as_json: options.AsJson = False) -> None:
    """End a run. A turn in flight is stopped first."""
    output.write_status(Client().cancel(run_id), as_json)


def pause(run_id: options.RunId, as_json: options.AsJson = False) -> None:
    """Let the turn in flight finish, and start no other."""
    output.write_status(Client().pause(run_id), as_json)


def resume(
    run_id: options.RunId,
    result: Annotated[str | None, typer.Option(metavar="JSON", help="The result of the call that blocks it.")] = None,
    repeat: Annotated[bool, typer.Option("--repeat", help="Allow the call that blocks it to run again.")] = False,
    request: Annotated[str | None, typer.Option(help="Which call, if several block it.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Let a paused or blocked run go on."""
    supplied = {} if result is None else {"result": options.parse_json("--result", result)}
    output.write_status(Client().resume(run_id, repeat=repeat, request=request, **supplied), as_json)


def retry(run_id: options.RunId, as_json: options.AsJson = False) -> None:
    """Go on from the turn at which a run failed or was cancelled."""
    output.write_status(Client().retry(run_id), as_json)

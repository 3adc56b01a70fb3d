"""The commands that answer what runs wait for."""

from __future__ import annotations

from typing import Annotated

import typer

from turnkeeper import Client
from turnkeeper_ops.cli import options, output


def approve(
    run_id: options.RunId,
    request: options.RequestId = None,
    args: Annotated[str | None, typer.Option(metavar="JSON", help="Run it with these arguments instead.")] = None,
    by: options.By = None,
    as_json: options.AsJson = False,
) -> None:
    """Let a call run: one that needs approval, or an unsafe one that is in doubt."""
    edited = None if args is None else options.parse_arguments("--args", args)
    output.write_status(Client().approve(run_id, request=request, args=edited, by=by), as_json)


def deny(
    run_id: options.RunId,
    request: options.RequestId = None,
    reason: Annotated[str | None, typer.Option(help="What the model is told.")] = None,
    by: options.By = None,
    as_json: options.AsJson = False,
) -> None:
    """Refuse a call."""
    output.write_status(Client().deny(run_id, reason, request=request, by=by), as_json)


def supply(
    run_id: options.RunId,
    result: Annotated[str, typer.Argument(metavar="JSON", help="The call's result.")],
    request: options.RequestId = None,
    by: options.By = None,
    as_json: options.AsJson = False,
) -> None:
    """Give the result of a deferred call, or of an unsafe one that is in doubt."""
    output.write_status(
        Client().supply(run_id, options.parse_json("The result", result), request=request, by=by), as_json
    )


def send(
    run_id: options.RunId,
    text: Annotated[str | None, typer.Argument(metavar="TEXT", help="The message, or - for standard input.")] = None,
    end: Annotated[
        bool, typer.Option("--end", help="End the chat, after answering this message if there is one.")
    ] = False,
    files: options.Files = None,
    key: Annotated[str | None, typer.Option(help="A repeat under the same key is not heard again.")] = None,
    request: options.RequestId = None,
    by: options.By = None,
    as_json: options.AsJson = False,
) -> None:
    """Steer a run at its next turn, or a job's agent at its next attempt. Or answer a question."""
    message = options.with_files(options.read_input(text), files)
    output.write_status(Client().send(run_id, message, end=end, request=request, by=by, key=key), as_json)

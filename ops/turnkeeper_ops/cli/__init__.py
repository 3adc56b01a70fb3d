"""The `turnkeeper` command. Only `run` and `worker` import agent code, and only once they are called."""

from __future__ import annotations

import sys

import typer

from turnkeeper.errors import InvalidInput, TurnkeeperError
from turnkeeper_ops.cli import answering, controls, output, reading, starting, upkeep, working

app = typer.Typer(
    help="Run AI agents durably on a Celery fleet.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    working.run,
    working.worker,
    starting.start,
    reading.ls,
    reading.show,
    reading.wait,
    reading.events,
    controls.cancel,
    controls.pause,
    controls.resume,
    controls.retry,
    answering.approve,
    answering.deny,
    answering.supply,
    answering.send,
    starting.follow_up,
    starting.fork,
    controls.limit,
    upkeep.migrate,
    upkeep.doctor,
):
    app.command()(command)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except TurnkeeperError as error:
        output.say(f"error: {error}")
        sys.exit(2 if isinstance(error, InvalidInput) else 1)

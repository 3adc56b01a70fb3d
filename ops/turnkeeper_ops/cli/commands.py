"""Every command, in the order of the help."""

from __future__ import annotations

import typer

from turnkeeper_ops.cli import (
    answering,
    controls,
    flower,
    planning,
    reading,
    reviewing,
    serving,
    starting,
    upkeep,
    working,
)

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
    planning.check,
    planning.logs,
    planning.report,
    planning.merge,
    planning.drive,
    reviewing.review,
    serving.serve,
    serving.token,
    flower.flower,
    upkeep.migrate,
    upkeep.doctor,
    upkeep.prune,
    upkeep.erase,
):
    app.command()(command)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(planning.verdict)

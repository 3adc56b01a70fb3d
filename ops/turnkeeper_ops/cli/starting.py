"""`turnkeeper start`."""

from __future__ import annotations

from typing import Annotated

import typer

from turnkeeper import Client
from turnkeeper.errors import InvalidInput
from turnkeeper_ops.cli import options, output


def start(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The agent's name.")],
    text: options.Input = None,
    key: options.Key = None,
    tenant: options.Tenant = None,
    model: options.Model = None,
    deps: options.Deps = None,
    max_turns: options.MaxTurns = None,
    as_json: options.AsJson = False,
) -> None:
    """Store a run for the workers, and print its id."""
    if name.endswith(".py") or ".py:" in name:
        raise InvalidInput(f"`start` takes an agent's name. To run a file's agent here: turnkeeper run {name}")
    run = Client().start(
        name,
        options.read_input(text),
        key=key,
        tenant=tenant,
        model=model,
        deps=options.parse_json("--deps", deps),
        max_turns=max_turns,
    )
    run.refresh()
    if as_json:
        output.write_json(run)
        return
    output.write(run.id)
    if run.reason:
        output.say(output.status_line(run))

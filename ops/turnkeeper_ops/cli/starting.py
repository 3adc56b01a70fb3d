"""The commands that make runs for the workers."""

from __future__ import annotations

from typing import Annotated

import typer

from turnkeeper import Client, Run
from turnkeeper.errors import InvalidInput
from turnkeeper.plans import reading
from turnkeeper_ops.cli import options, output, preflight


def start(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME|PLAN.yaml", help="A registered name, or a plan's file.")],
    text: options.Input = None,
    parent: options.Parent = None,
    key: options.Key = None,
    tenant: options.Tenant = None,
    thread: options.Thread = None,
    on_busy: options.OnBusy = None,
    files: options.Files = None,
    model: options.Model = None,
    input: options.JsonInput = None,
    deps: options.Deps = None,
    max_turns: options.MaxTurns = None,
    stream: options.Stream = False,
    chat: options.Chat = False,
    answer_timeout: options.AnswerTimeout = None,
    delay: options.Delay = None,
    deadline: options.Deadline = None,
    budget: options.Budget = None,
    priority: options.Priority = None,
    groups: options.Groups = None,
    labels: options.Labels = None,
    as_json: options.AsJson = False,
) -> None:
    """Store a run for the workers, and print its id."""
    if name.endswith(".py") or ".py:" in name:
        raise InvalidInput(f"`start` takes an agent's name. To run a file's agent here: turnkeeper run {name}")
    prompt, given = options.read_input(text), options.start_options(context.params)
    if name.lower().endswith(reading.SUFFIXES):
        if files:
            raise InvalidInput("A plan takes a text, and no --file.")
        file = reading.read(name, attached=bool(parent))
        if not parent:
            preflight.refuse_unfit_repos(file, must_be_here=False)
        preflight.warn(file, prompt or "")
        _announce(Client()._start_plan(file, prompt or "", parent, given), as_json)
    elif parent:
        raise InvalidInput("--parent attaches a plan's jobs, so it needs a plan's file.")
    else:
        _announce(Client().start(name, options.with_files(prompt, files), **given), as_json)


def fork(
    run_id: options.RunId,
    turn: Annotated[int, typer.Option(min=0, metavar="N", help="Keep the first N turns. 0 starts over.")],
    prompt: Annotated[str | None, typer.Option(help="Follows those turns, or at 0 replaces the first prompt.")] = None,
    model: options.Model = None,
    key: options.Key = None,
    as_json: options.AsJson = False,
) -> None:
    """Make a new run from a past turn of another, which stays as it is."""
    _announce(Client().fork(run_id, turn, prompt, model=model, key=key), as_json)


def follow_up(
    run_id: options.RunId,
    text: options.Input = None,
    model: options.Model = None,
    key: options.Key = None,
    as_json: options.AsJson = False,
) -> None:
    """Continue an ended run's conversation, as a new run."""
    _announce(Client().follow_up(run_id, options.read_input(text), model=model, key=key), as_json)


def _announce(run: Run, as_json: bool) -> None:
    output.announce(run.refresh(), as_json)

"""The commands that run agents in this process."""

from __future__ import annotations

import logging
import os
import shlex
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from turnkeeper import Client, Settings, Status
from turnkeeper.errors import InvalidInput
from turnkeeper_ops.cli import options, output

if TYPE_CHECKING:
    from turnkeeper_workers.sources import Loaded

_SOURCE_HELP = "file.py[:name], package.module[:name], or a Pydantic AI agent spec in YAML."


class Pool(StrEnum):
    THREADS = "threads"
    PREFORK = "prefork"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def worker(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help=_SOURCE_HELP)],
    concurrency: Annotated[int | None, typer.Option(min=1, help="Turns at once. [default: 200 threads]")] = None,
    pool: Annotated[Pool | None, typer.Option(help="Celery's pool. [default: threads]")] = None,
    log_level: Annotated[LogLevel, typer.Option(case_sensitive=False)] = LogLevel.WARNING,
    beat: Annotated[bool, typer.Option("--beat", help="Also send the ticks of the app's schedules.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Run agents until SIGTERM, which lets the turns in flight finish."""
    loaded, settings = _load(sources)
    from turnkeeper_workers.worker import running

    service = running.service_for(loaded, sources, settings)
    if as_json:
        output.write_json({"agents": list(loaded.agents), "database": str(service.database)})
    else:
        output.say(f"Running {', '.join(loaded.agents)} on {service.database}")
    raise typer.Exit(running.work(service, concurrency, pool and pool.value, log_level.upper(), beat))


def run(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE_HELP)],
    text: options.Input = None,
    resume: Annotated[str | None, typer.Option(metavar="ID", help="Continue this run instead of starting one.")] = None,
    cancel_on_exit: Annotated[bool, typer.Option("--cancel-on-exit", help="Ctrl-C cancels the run.")] = False,
    key: options.Key = None,
    tenant: options.Tenant = None,
    model: options.Model = None,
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
    """Start a run and be its worker. Progress goes to stderr. Ctrl-C suspends the run."""
    prompt, start_options = options.read_input(text), options.start_options(context.params)
    if resume and (prompt is not None or start_options):
        raise InvalidInput("--resume continues a run as it was started, so it takes no input and no start options.")
    with output.results_only():
        loaded, settings = _load([source])
        from turnkeeper_ops.cli.foreground import Foreground
        from turnkeeper_workers.engine.locks import open_locks
        from turnkeeper_workers.worker import running

        logging.basicConfig(format="%(message)s")
        open_locks(settings)
        client = Client(settings)
        if resume:
            started = client.get(resume)
            if started.name not in loaded.agents:
                raise InvalidInput(f'Run {resume} needs the agent "{started.name}", which {source} does not have.')
            if started.status == Status.PAUSED:
                started.resume()
        else:
            started = client.start(_only_agent(source, loaded), prompt, **start_options)
        service = running.service_for(loaded.with_neighbours(), [source], settings, private=True)
        signalled = Foreground(started, service, cancel_on_exit).attend()
    code = output.write_ending(started, as_json)
    if started.status.ended and started.children:
        left = [each.id for each in client.list(parent_id=started.id, limit=1000) if not each.status.ended]
        if left:
            output.say(f"{len(left)} children that it spun off need a worker: turnkeeper worker {shlex.quote(source)}")
    if not started.status.ended:
        program = sys.argv[0] if os.access(sys.argv[0], os.X_OK) else "turnkeeper"
        output.say(f"To continue it: {shlex.join([program, 'run', source, '--resume', started.id])}")
        code = 128 + signalled if signalled else code
    raise typer.Exit(code)


def _load(sources: list[str]) -> tuple[Loaded, Settings]:
    os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
    from turnkeeper_workers.sources import load
    from turnkeeper_workers.worker.app import services

    loaded = load(sources)
    return loaded, services[loaded.apps[0]].settings if loaded.apps else Settings()


def _only_agent(source: str, loaded: Loaded) -> str:
    first, *others = loaded.agents
    if others:
        raise InvalidInput(f"{source} has several agents: {', '.join(loaded.agents)}. Name one: {source}:{first}")
    return first

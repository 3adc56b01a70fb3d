"""The commands that run agents in this process."""

from __future__ import annotations

import logging
import os
import shlex
import sys
from contextlib import suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from turnkeeper import Client, Run, Settings, Status, kinds
from turnkeeper.errors import InvalidInput, WrongStatus
from turnkeeper.plans import reading, rules
from turnkeeper.plans.reading import PlanFile
from turnkeeper.store.coding import jobs
from turnkeeper_ops.cli import naming, options, output, preflight, stored_plan

if TYPE_CHECKING:
    from turnkeeper_workers.worker.sources import Loaded

_SOURCE_HELP = "file.py[:name], package.module[:name], a Pydantic AI agent spec in YAML, or a plan."


class Pool(StrEnum):
    THREADS = "threads"
    PREFORK = "prefork"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def worker(
    sources: Annotated[list[str] | None, typer.Argument(metavar="SOURCE...", help=_SOURCE_HELP)] = None,
    allow_repo: Annotated[list[str] | None, typer.Option(metavar="PATH_OR_URL", help="Run plans for it.")] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, help="Turns at once. [default: 200 threads]")] = None,
    pool: Annotated[Pool | None, typer.Option(help="Celery's pool. [default: threads]")] = None,
    log_level: Annotated[LogLevel, typer.Option(case_sensitive=False)] = LogLevel.WARNING,
    log_format: Annotated[LogFormat | None, typer.Option(help="[default: TURNKEEPER_LOG_FORMAT, or text]")] = None,
    beat: Annotated[bool, typer.Option("--beat", help="Also send the ticks of the app's schedules.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Run agents, workflows and plans until SIGTERM, which lets the turns in flight finish."""
    if not (sources or allow_repo):
        raise InvalidInput("A worker needs a SOURCE with agents or a plan, or a repository: --allow-repo PATH_OR_URL")
    if "" in (allow_repo or ()):  # An unset variable must not allow the working directory.
        raise InvalidInput("--allow-repo is empty. Give it a path or a git URL.")
    loaded, settings = _load(sources or [])
    from turnkeeper_workers.worker import logs, running

    service = running.service_for(loaded, sources or [], settings, allow_repo or [])
    for file in loaded.plans:
        for warning in file.warnings("an input"):
            logging.getLogger("turnkeeper").warning(warning)
    names, repos = service.catalog.names, [*service.catalog.host.repos]
    service.log_format = log_format.value if log_format else service.log_format
    if as_json:
        output.write_json({"agents": names, "database": str(service.database)} | ({"repos": repos} if repos else {}))
    else:
        news = f"Running {', '.join([*names, *(f'plans for {repo}' for repo in repos)])} on {service.database}"
        output.say(logs.line(news) if service.log_format == "json" else news)
    raise typer.Exit(running.work(service, concurrency, pool and pool.value, log_level.upper(), beat))


def run(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE_HELP)],
    text: options.Input = None,
    resume: options.Resume = None,
    sources: options.With = None,
    cancel_on_exit: Annotated[bool, typer.Option("--cancel-on-exit", help="Ctrl-C cancels the run.")] = False,
    key: options.Key = None,
    tenant: options.Tenant = None,
    thread: options.Thread = None,
    on_busy: options.OnBusy = None,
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
    """Start a run and be its worker. Progress goes to stderr. Ctrl-C suspends the run."""
    prompt, start_options = options.read_input(text), options.start_options(context.params)
    if resume and (prompt is not None or start_options):
        raise InvalidInput("--resume continues a run as it was started, so it takes no input and no start options.")
    # A plan's file may have been broken or removed since. Python may choose the store, so it has to be loaded first.
    may_be_a_plan = source.lower().endswith(reading.SUFFIXES)
    if reading.is_plan(source) or (
        resume and may_be_a_plan and kinds.of(Client().get(naming.run_id(resume))).supervises
    ):
        file = source if resume else reading.read(source)
        started, signalled = work_on_a_plan(file, prompt or "", start_options, resume, sources or [], cancel_on_exit)
    else:
        started, signalled = _work_on_an_agent(source, prompt, start_options, resume, sources or [], cancel_on_exit)
    output.write_ending(started, as_json)
    raise typer.Exit(farewell(started, signalled, ["run", source], sources))


def farewell(run: Run, signalled: int | None, words: list[str], sources: list[str] | None) -> int:
    """Say how a run that has not ended goes on, and return the exit code."""
    if run.status.ended:
        return output.exit_code(run)
    program = sys.argv[0] if os.access(sys.argv[0], os.X_OK) else "turnkeeper"
    more = [word for source in sources or () for word in ("--with", source)]
    output.say(f"To continue it: {shlex.join([program, *words, *more, '--resume', run.id])}")
    return 128 + signalled if signalled else output.exit_code(run)


def work_on_a_plan(
    file: PlanFile | str, text: str, given: Any, resume: str | None, sources: list[str], cancel_on_exit: bool
) -> tuple[Run, int | None]:
    with output.results_only():
        loaded, settings = _load(sources)
        client, loaded = _client(settings), loaded.with_neighbours()
        if isinstance(file, PlanFile) and not resume:
            if not (is_old := given.get("key") and client._has_key(given["key"], given.get("tenant"))):
                file.refuse(rules.unknown_agents(file.plan, loaded.agents))
                preflight.refuse_unfit_repos(file, must_be_here=True)
                preflight.warn(file, text)
            started = client._start_plan(file, text, None, given)
            if is_old:
                stored_plan.warn_of_an_edit(started, file.path)
        elif not kinds.of(started := stored_plan.plan_of(client.get(naming.run_id(resume or "", client)))).has_jobs:
            raise InvalidInput(f"Run {resume} is not a plan's. It is of the kind {started.kind}.")
        elif not started.status.ended:
            stored_plan.warn_of_an_edit(started, file if isinstance(file, str) else None)
            with suppress(WrongStatus):  # The run's own reason says what it still needs.
                started.resume()
        with client._database.connect() as connection:
            repos = jobs.repos_of(connection, started.id)  # As they were at the start, whatever the file says now.
        return started, _attend(started, loaded, sources, settings, repos, cancel_on_exit)


def _work_on_an_agent(
    source: str, prompt: str | None, given: Any, resume: str | None, others: list[str], cancel_on_exit: bool
) -> tuple[Run, int | None]:
    with output.results_only():
        loaded, settings = _load([source])
        client = _client(settings)
        if resume:
            started = client.get(naming.run_id(resume, client))
            if started.name not in loaded.agents:
                raise InvalidInput(f'Run {resume} needs the agent "{started.name}", which {source} does not have.')
            if started.status == Status.PAUSED:
                started.resume()
        else:
            started = client.start(_only_agent(source, loaded), prompt, **given)
        everything = _load([source, *others])[0] if others else loaded
        signalled = _attend(started, everything.with_neighbours(), [source, *others], settings, [], cancel_on_exit)
    if started.status.ended and started.children:
        left = [each.id for each in client.list(parent_id=started.id, limit=1000) if not each.status.ended]
        if left:
            output.say(f"{len(left)} children that it spun off need a worker: turnkeeper worker {shlex.quote(source)}")
    return started, signalled


def _client(settings: Settings) -> Client:
    from turnkeeper_workers.engine.locks import open_locks

    open_locks(settings)  # A fleet without Redis is refused before a run is stored.
    return Client(settings)


def _attend(
    run: Run, loaded: Loaded, sources: list[str], settings: Settings, repos: list[str], cancel_on_exit: bool
) -> int | None:
    from turnkeeper_ops.cli.foreground import Foreground
    from turnkeeper_workers.worker import running

    logging.basicConfig(format="%(message)s")
    return Foreground(run, running.service_for(loaded, sources, settings, repos, private=True), cancel_on_exit).attend()


def _load(sources: list[str]) -> tuple[Loaded, Settings]:
    os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
    from turnkeeper_workers.worker.app import services
    from turnkeeper_workers.worker.sources import load

    loaded = load(sources)
    return loaded, services[loaded.apps[0]].settings if loaded.apps else Settings()


def _only_agent(source: str, loaded: Loaded) -> str:
    if not loaded.agents:
        raise InvalidInput(f"{source} has no agent or workflow to run.")
    first, *others = loaded.agents
    if others:
        raise InvalidInput(f"{source} has several agents: {', '.join(loaded.agents)}. Name one: {source}:{first}")
    return first

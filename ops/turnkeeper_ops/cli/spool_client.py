"""The `turnkeeper` that a command has. It knows no database: it writes to its spool, and the host's worker answers."""

from __future__ import annotations

import math
import os
import time
import uuid
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from turnkeeper import spool, times
from turnkeeper.errors import InvalidInput
from turnkeeper.model import Event, RunInfo, Status
from turnkeeper.spool import Spool
from turnkeeper_ops.cli import options, output

_POLL_SECONDS = 0.25

app = options.new_app(
    "Inside a command, turnkeeper reports a verdict, asks a person, and looks after the command's own children."
)


class Verdict(StrEnum):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"


@app.command()
def verdict(
    verdict: Verdict,
    words: Annotated[list[str] | None, typer.Argument(metavar="[REASON]")] = None,
    reason: Annotated[str | None, typer.Option(help="Why.")] = None,
    findings: Annotated[str | None, typer.Option(metavar="FILE", help="A reviewer's, as JSON. - is stdin.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Say whether this stage has passed. The last verdict counts."""
    said = {"verdict": verdict.value, "reason": (reason or " ".join(words or ()))[:4000]}
    spool.put(_spool().verdict, said | {"findings": findings and _read(findings)})
    output.write_json(said) if as_json else output.say(f"Verdict: {verdict.value}")


@app.command()
def ask(
    words: Annotated[list[str], typer.Argument(metavar="QUESTION", help="Or - to read it from standard input.")],
    timeout: Annotated[str | None, typer.Option(metavar="DURATION", help="Give up after this long.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Ask a person, wait, and print the answer. Exits 3 if there is none. Asking again waits for the same answer."""
    seconds = times.optional_seconds(timeout, "--timeout")
    question_id = _ask("ask", None, question=options.read_input(" ".join(words)), timeout=seconds)
    while (answer := spool.take(_spool().replies / question_id, math.inf)) is None:
        time.sleep(_POLL_SECONDS)
    if as_json:
        output.write_json({"answer": answer["text"]})
    else:
        print(answer["text"], flush=True) if answer["text"] else output.say("Nobody has answered.")
    _ask("heard", None, question=question_id)
    raise typer.Exit(0 if answer["text"] else 3)


@app.command()
def start(
    plan: Annotated[Path, typer.Argument(metavar="PLAN.yaml")],
    text: options.Input = None,
    parent: options.Parent = None,
    key: options.Key = None,
    budget: options.Budget = None,
    labels: options.Labels = None,
    as_json: options.AsJson = False,
) -> None:
    """Attach a plan's jobs. They branch from this job's integration branch, and merge back into it."""
    from turnkeeper.plans import reading

    given = {"key": key, "budget": options.parse_budget(budget), "labels": options.pairs("--label", labels)}
    file = {"plan": _read(str(plan)), "file": str(plan.absolute()), "input": options.read_input(text) or ""}
    # Its files are read and its `each` is run in here, since the worker can reach what a sandbox cannot.
    read = reading.parse(file["plan"], plan.absolute().parent, plan.name, attached=True)
    enclosed = reading.Enclosed(
        prompts=read.prompts, items=read.items({**os.environ, "TURNKEEPER_INPUT": file["input"]})
    )
    output.announce(_run("start", parent, **file, options=given, enclosed=enclosed.model_dump()), as_json)


@app.command()
def ls(parent: options.Parent = None, as_json: options.AsJson = False) -> None:
    """List what was attached."""
    found = [RunInfo.model_validate(each) for each in _ask("list", None)]
    output.write_runs([run for run in reversed(found) if parent in (None, run.parent_id)], as_json)


@app.command()
def show(run_id: options.RunId, as_json: options.AsJson = False) -> None:
    """Show a child."""
    output.write_status(_run("get", run_id), as_json)


@app.command()
def wait(run_id: options.RunId, timeout: options.Timeout = None, as_json: options.AsJson = False) -> None:
    """Print a child's output when it ends. Exits 0 if completed, 1 if failed or cancelled, 3 otherwise."""
    raise typer.Exit(output.write_ending(_settled(_run("get", run_id), timeout), as_json))


@app.command()
def events(run_id: options.RunId, follow: options.Follow = False, as_json: options.AsJson = False) -> None:
    """Print a child's events."""
    seq = 0
    for _ in _rounds(run_id, follow):
        for event in map(Event.model_validate, _ask("events", run_id, after=seq)):
            output.write_event(event, as_json)
            seq = event.seq


@app.command()
def logs(run_id: options.RunId, as_json: options.AsJson = False) -> None:
    """Print what a child's commands have printed."""
    output.write_log(_ask("logs", run_id), as_json)


@app.command()
def merge(run_id: options.RunId, timeout: options.Timeout = None, as_json: options.AsJson = False) -> None:
    """Land a child on the integration branch by hand."""
    raise typer.Exit(output.write_ending(_settled(_run("merge", run_id), timeout), as_json))


@app.command()
def cancel(run_id: options.RunId, as_json: options.AsJson = False) -> None:
    """End a child."""
    output.write_status(_run("cancel", run_id), as_json)


def _spool() -> Spool:
    where = Spool(Path(os.environ[spool.VARIABLE]))
    if not where.requests.is_dir() or where.exit.exists():
        raise InvalidInput("The stage that started this process has ended, so it can no longer speak for it.")
    return where


def _read(name: str) -> str:
    try:
        text = options.read_input(name) if name == "-" else Path(name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidInput(f"Cannot read {name} as UTF-8 text: {error}") from None
    if len(text or "") > 2**20:
        raise InvalidInput(f"{name} is larger than 1 MiB, which is the limit inside a command.")
    return text or ""


def _ask(action: str, run_id: str | None, **details: Any) -> Any:
    """It waits for as long as the host has no worker."""
    where, name = _spool(), uuid.uuid4().hex
    spool.put(where.requests / name, {"action": action, "run_id": run_id, **details})
    while (reply := spool.take(_spool().replies / name, math.inf)) is None:
        time.sleep(0.01)
    if "error" in reply:
        raise InvalidInput(reply["error"])
    return reply["value"]


def _run(action: str, run_id: str | None, **details: Any) -> RunInfo:
    return RunInfo.model_validate(_ask(action, run_id, **details))


def _settled(run: RunInfo, timeout: float | None) -> RunInfo:
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while not (run.status.ended or run.status == Status.BLOCKED) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        run = _run("get", run.id)
    return run


def _rounds(run_id: str, follow: bool) -> Iterator[None]:
    while follow and not _run("get", run_id).status.ended:
        yield
        time.sleep(_POLL_SECONDS)
    yield

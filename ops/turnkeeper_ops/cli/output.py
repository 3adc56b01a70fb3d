"""How runs and events are printed. Users' and models' text is never markup or a terminal command."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

from pydantic_core import to_jsonable_python

from turnkeeper import kinds
from turnkeeper.model import Event, Request, RunInfo, Status, Usage, cost_of
from turnkeeper.plans import progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b(\[[0-9;:?]*[A-Za-z]|\][^\x07\x1b\n]{0,2000}(\x07|\x1b\\)|\(B)")
_EXIT_CODES = {Status.COMPLETED: 0, Status.FAILED: 1, Status.CANCELLED: 1}


def inert(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def plain(text: str) -> str:
    """A command's output without its colours, links and moves of the cursor."""
    return _COLOUR.sub("", text)


def write(text: str) -> None:
    print(inert(text), flush=True)


def say(text: str) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def write_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value)), flush=True)


def write_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    for row in rows:
        write("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def write_status(run: RunInfo, as_json: bool) -> None:
    write_json(run) if as_json else write(status_line(run))


def announce(run: RunInfo, as_json: bool) -> None:
    """For a new run: its id alone goes to standard output."""
    write_json(run) if as_json else write(run.id)
    if run.reason and not as_json:
        say(status_line(run))


def write_runs(runs: Sequence[RunInfo], as_json: bool) -> None:
    if as_json:
        write_json(runs)
    elif runs:
        write_table([["ID", "NAME", "STATUS", "TURNS", "STARTED", "COST", "LANDED"], *map(_row, runs)])
    else:
        say("No runs.")


def _row(run: RunInfo) -> list[str]:
    started = f"{run.created_at.astimezone():%F %T}"
    return [run.id, run.name, run.status, str(run.turns), started, cost_of(run.usage), progress.landed(run)]


def write_event(event: Event, as_json: bool) -> None:
    write_json(event) if as_json else write(f"{event.seq:>4}  {event.at.astimezone():%T}  {describe(event)}")


def write_log(text: str, as_json: bool) -> None:
    write_json({"text": text}) if as_json else write(plain(text).removesuffix("\n"))


def status_line(run: RunInfo) -> str:
    detail = run.error or run.reason
    return f"Run {run.id} is {run.status}." + (f" {plain(str(detail))}" if detail else "")


def write_ending(run: RunInfo, as_json: bool) -> int:
    """Print what `run` and `wait` end with, and return their exit code."""
    if as_json:
        write_json(run)
    elif run.status == Status.COMPLETED:
        write(_outcome(run))
    else:
        if kinds.of(run).has_jobs and run.output:
            say(_outcome(run))
        say(status_line(run))
    return exit_code(run)


def exit_code(run: RunInfo) -> int:
    return _EXIT_CODES.get(run.status, 3)


def _outcome(run: RunInfo) -> str:
    if kinds.of(run).has_workspace:
        return _what_became_of(run.name, run.id, run.output)
    if not kinds.of(run).has_jobs:
        return as_text(run.output)
    lines = [_what_became_of(name, job["id"], job) for name, job in run.output["jobs"].items()]
    landed = {name: repo for name, repo in run.output["repos"].items() if repo["merged"]}
    lines += [f"{name}: {repo['into']} is at {repo['merged'][:12]}" for name, repo in landed.items()]
    return "\n".join(lines) or ("There was no ticket." if run.status == Status.COMPLETED else "No job has completed.")


def _what_became_of(name: str, run_id: str, job: dict[str, Any]) -> str:
    unread = f". No agent has read the last message: turnkeeper rework {run_id} NOTE" * bool(job.get("unread"))
    if job["workspace"]:
        return f"{name}: its commits are in {job['workspace']}. To land them: turnkeeper merge {run_id}{unread}"
    return f"{name}: {progress.outcome(job) or 'completed, with nothing to merge'}{unread}"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def usage_line(usage: Usage) -> str:
    tokens = _tokens(usage.input_tokens, usage.output_tokens)
    if usage.input_tokens and (usage.unmeasured_requests or usage.unmeasured_attempts):
        tokens = f"at least {tokens}"
    cost = "cost unknown" if usage.usd is None else cost_of(usage)
    attempts = f"{usage.attempts} attempts, " * bool(usage.attempts)
    return f"{attempts}{tokens}, {usage.tool_calls} tool calls, {cost}, {usage.seconds:.1f} s of work"


def _tokens(sent: int | None, received: int | None) -> str:
    return "tokens unknown" if sent is None else f"{sent} tokens in, {received} out"


def request_line(request: Request) -> str:
    details = request.model_dump(mode="json", exclude_none=True, exclude={"id", "kind", "pending_messages"})
    return f"{request.id} {request.kind} {json.dumps(details, ensure_ascii=False)}"


def pending(request: Request) -> list[str]:
    return [f"{each.by}: " * bool(each.by) + each.text for each in request.pending_messages]


def describe(event: Event) -> str:
    data = event.data
    match event.type:
        case "model.responded":
            tokens = _tokens(data["input_tokens"], data["output_tokens"])
            return f"turn {data['turn']}: {data['model'] or 'the model'} answered ({tokens})"
        case "tool.called":
            return f"  -> {data['tool']} {' '.join(data['args'].split())}"
        case "tool.finished":
            return f"  <- {data['tool']} {data['ending']} in {data['seconds']:.2f} s"
        case "tool.raised":
            return f"  <- {data['tool']} raised {data['error']['type']} in {data['seconds']:.2f} s"
        case "step.finished":
            cause = f" ({data['error']['type']}: {data['error']['message']})" if "error" in data else ""
            return f"  step {data['step']}: {data['ending']} in {data['seconds']:.2f} s{cause}"
    details = " ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in data.items())
    return f"{event.type} {details}".rstrip()


def results_only() -> AbstractContextManager[Any]:
    """Keep standard output for the result: what users' code prints meanwhile goes to standard error."""
    return redirect_stdout(sys.stderr)

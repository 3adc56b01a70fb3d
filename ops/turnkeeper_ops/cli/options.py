"""Arguments that several commands share."""

from __future__ import annotations

import base64
import json
import mimetypes
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from turnkeeper import attachments, kinds, spool
from turnkeeper.encoding import MAX_BYTES, check_size
from turnkeeper.errors import InvalidInput
from turnkeeper.model import Status
from turnkeeper.starts import StartOptions

ID_HELP = "A run's id or the start of it, a job's name, or PLAN/JOB."


def _as_an_id(text: str | None) -> str | None:
    if not text or os.environ.get(spool.VARIABLE):  # Inside a command there is no database to ask.
        return text
    from turnkeeper_ops.cli import naming

    return naming.run_id(text)


RunId = Annotated[str, typer.Argument(metavar="ID", help=ID_HELP, callback=_as_an_id)]
AnyRunId = Annotated[str | None, typer.Argument(metavar="[ID]", help=ID_HELP, callback=_as_an_id)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Input = Annotated[
    str | None, typer.Argument(metavar="[INPUT]", help="The prompt, or - to read it from standard input.")
]
Key = Annotated[str | None, typer.Option(help="Makes the start idempotent: the same key gives the same run.")]
Tenant = Annotated[str | None, typer.Option(help="Whose run it is.")]
Thread = Annotated[str | None, typer.Option(metavar="NAME", help="The conversation that the run goes on from.")]
OnBusy = Annotated[
    str | None,
    typer.Option(metavar="queue|interrupt|reject", help="If the thread has a run under way. [default: queue]"),
]
Files = Annotated[list[Path] | None, typer.Option("--file", help="An image or a file that goes with the text.")]
Model = Annotated[str | None, typer.Option(help="Use this model, as PROVIDER:NAME, in place of the agent's own.")]
JsonInput = Annotated[str | None, typer.Option("--input", metavar="JSON", help="A workflow's input.")]
Deps = Annotated[str | None, typer.Option(metavar="JSON", help="The run's deps.")]
MaxTurns = Annotated[int | None, typer.Option(min=1, help="Fail after this many turns.")]
Stream = Annotated[bool, typer.Option("--stream", help="Store the model's text as events while it is written.")]
Chat = Annotated[bool, typer.Option("--chat", help="Wait for a message after each answer.")]
AnswerTimeout = Annotated[str | None, typer.Option(metavar="DURATION", help="How long a person has to answer.")]
Delay = Annotated[str | None, typer.Option(metavar="WHEN", help="Start after a duration such as 2h, or at a time.")]
Deadline = Annotated[str | None, typer.Option(metavar="WHEN", help="Fail after a duration such as 2h, or at a time.")]
Budget = Annotated[
    list[str] | None, typer.Option(metavar="MEASURE=AMOUNT", help="turns, tokens, usd, time or attempts.")
]
Priority = Annotated[int | None, typer.Option(help="From -100 to 100. Higher goes first.")]
Groups = Annotated[list[str] | None, typer.Option("--group", help="A group whose limit applies.")]
Labels = Annotated[list[str] | None, typer.Option("--label", metavar="NAME=VALUE", help="A label.")]
RequestId = Annotated[str | None, typer.Option(metavar="R", help="Which request, if several are open.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. [default: $USER]")]
OfStatus = Annotated[Status | None, typer.Option(help="Only runs with this status.")]
OfName = Annotated[str | None, typer.Option(help="Only runs of this agent.")]
OfKind = Annotated[str | None, typer.Option(help=f"Only runs of this kind: {', '.join(kinds.BY_NAME)}.")]
OfTenant = Annotated[str | None, typer.Option(help="Only this tenant's runs.")]
OfThread = Annotated[str | None, typer.Option(metavar="NAME", help="Only this thread's runs. Give its --tenant too.")]
OfParent = Annotated[str | None, typer.Option(metavar="ID", help="Only this run's children.", callback=_as_an_id)]
OfError = Annotated[str | None, typer.Option(metavar="TYPE", help="Only runs that failed with this error.")]
Since = Annotated[str | None, typer.Option(metavar="WHEN", help="Only runs changed within 8h, say, or after a time.")]
Until = Annotated[
    str | None, typer.Option(metavar="WHEN", help="Only runs last changed over 1h ago, or before a time.")
]
Follow = Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")]
Parent = Annotated[
    str | None, typer.Option(metavar="ID", help="Attach the plan to this run, as a child.", callback=_as_an_id)
]
Resume = Annotated[str | None, typer.Option(metavar="ID", help="Continue this run instead of starting one.")]
With = Annotated[list[str] | None, typer.Option("--with", metavar="SOURCE", help="Registered agents that a plan uses.")]
Timeout = Annotated[float | None, typer.Option(min=0, metavar="SECONDS", help="Stop waiting after this long.")]


def new_app(help: str) -> typer.Typer:
    return typer.Typer(
        help=help, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )


def parse_json(flag: str, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{flag} is not JSON: {error}. A string needs its quotes: '\"done\"'") from None


def parse_arguments(what: str, text: str) -> dict[str, Any]:
    """The client would take null for no edit, and approve the call as it is."""
    if not isinstance(arguments := parse_json(what, text), dict):
        raise InvalidInput(f"{what} must be a JSON object with all of the call's arguments by name.")
    return arguments


def pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    if wrong := [text for text in texts or () if "=" not in text]:
        raise InvalidInput(f"{flag} takes NAME=VALUE, not {wrong[0]!r}.")
    return dict(text.split("=", 1) for text in texts or ())


def parse_budget(texts: list[str] | None) -> Any:
    return {name: None if amount == "none" else amount for name, amount in pairs("--budget", texts).items()}


def start_options(given: Mapping[str, Any]) -> Any:
    """The options of a start among a command's parameters."""
    parsed = {
        "input": parse_json("--input", given["input"]),
        "deps": parse_json("--deps", given["deps"]),
        "budget": parse_budget(given["budget"]),
        "labels": pairs("--label", given["labels"]),
    }
    options = {name: given.get(name) for name in StartOptions.__annotations__} | parsed
    return {name: value for name, value in options.items() if given.get(name) not in (None, False, (), [])}


def run_filter(given: Mapping[str, Any]) -> Any:
    """The filters among a command's parameters."""
    wanted = {
        name: given.get(name) for name in ("status", "name", "kind", "tenant", "thread", "error", "since", "until")
    }
    wanted |= {"parent_id": given["parent"], "labels": pairs("--label", given["labels"])}
    return {name: value for name, value in wanted.items() if value}


def with_files(text: str | None, files: list[Path] | None) -> Any:
    return [*filter(None, [text]), *map(_attachment, files)] if files else text


def _attachment(path: Path) -> attachments.Piece:
    try:
        check_size(path.stat().st_size * 4 // 3, f"--file {path}")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read --file {path}: {error.strerror}") from None
    return attachments.of_base64(base64.b64encode(data).decode(), mimetypes.guess_type(path)[0])


def read_input(text: str | None) -> str | None:
    if text != "-":
        return text
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace", newline=None)  # type: ignore[union-attr]
    return sys.stdin.read(MAX_BYTES + 1)

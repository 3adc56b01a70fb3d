"""Arguments that several commands share."""

from __future__ import annotations

import json
import sys
from typing import Annotated, Any

import typer

from turnkeeper.encoding import MAX_BYTES
from turnkeeper.errors import InvalidInput

RunId = Annotated[str, typer.Argument(metavar="ID", help="The run's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Input = Annotated[
    str | None, typer.Argument(metavar="[INPUT]", help="The prompt, or - to read it from standard input.")
]
Key = Annotated[str | None, typer.Option(help="Makes the start idempotent: the same key gives the same run.")]
Tenant = Annotated[str | None, typer.Option(help="Whose run it is.")]
Model = Annotated[str | None, typer.Option(help="Use this model, such as openai:gpt-5, in place of the agent's own.")]
Deps = Annotated[str | None, typer.Option(metavar="JSON", help="The run's deps.")]
MaxTurns = Annotated[int | None, typer.Option(min=1, help="Fail after this many model requests.")]
Timeout = Annotated[float | None, typer.Option(min=0, metavar="SECONDS", help="Stop waiting after this long.")]


def parse_json(flag: str, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{flag} is not JSON: {error}. A string needs its quotes: {flag} '\"done\"'") from None


def read_input(text: str | None) -> str | None:
    if text != "-":
        return text
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace", newline=None)  # type: ignore[union-attr]
    return sys.stdin.read(MAX_BYTES + 1)

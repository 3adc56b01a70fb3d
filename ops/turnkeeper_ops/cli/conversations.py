"""The commands that read threads and transcripts."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from turnkeeper import Client, InvalidInput, attachments, starts
from turnkeeper.encoding import dumps
from turnkeeper.store.thread import reading
from turnkeeper_ops.cli import options, output

_SPEAKERS = {"user-prompt": "user", "system-prompt": "system", "text": "model", "tool-call": "call"}


def threads(
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's threads.")] = None,
    before: Annotated[str | None, typer.Option(metavar="ID", help="Only those with an older last run.")] = None,
    limit: Annotated[int, typer.Option(help="At most this many.")] = 50,
    as_json: options.AsJson = False,
) -> None:
    """List threads, those with the newest message first."""
    found = Client().threads(tenant=tenant, before=before, limit=limit)
    if as_json:
        output.write_json(found)
    elif found:
        rows = [
            [it.name, it.tenant or "", str(it.runs), it.last_run_id, it.status, f"{it.updated_at.astimezone():%F %T}"]
            for it in found
        ]
        output.write_table([["THREAD", "TENANT", "RUNS", "LAST RUN", "STATUS", "LAST MESSAGE"], *rows])
    else:
        output.say("No threads.")


def messages(
    run_id: options.AnyRunId = None,
    thread: Annotated[str | None, typer.Option(metavar="NAME", help="A thread, in the place of a run.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Whose thread it is.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Print the transcript of a run or a thread, with the messages that have not been read yet."""
    if (run_id is None) == (thread is None) or (run_id and tenant):
        raise InvalidInput("Give either a run's id, or --thread with its --tenant if it has one.")
    client = Client()
    with client._database.connect() as connection:
        if thread is None:
            found = reading.messages(connection, starts.parse_id(run_id))
        else:
            found = reading.thread_messages(connection, *starts.thread_key(tenant, thread))
    if as_json:
        output.write_json(found)
    elif rows := [_row(message, part) for message in found for part in message["parts"]]:
        width = max(len(speaker) for speaker, _ in rows) + 2
        output.write_table([[speaker, text.replace("\n", "\n" + " " * width)] for speaker, text in rows])
    else:
        output.say("No messages.")


def _row(message: dict[str, Any], part: dict[str, Any]) -> tuple[str, str]:
    kind, content = part["part_kind"], part.get("content", part.get("args", ""))
    text = attachments.text_of(content) if kind == "user-prompt" or isinstance(content, str) else dumps(content)
    speaker = "pending" if (message.get("metadata") or {}).get("pending") else _SPEAKERS.get(kind, kind)
    return speaker.replace("tool-return", "result"), f"{part.get('tool_name') or ''} {text}".strip()

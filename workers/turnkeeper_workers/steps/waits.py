"""Waiting for a time or a message. A wait ends the turn, and its caller then starts again from its top."""

from __future__ import annotations

from datetime import datetime

from turnkeeper import attachments, times
from turnkeeper_workers.steps.scope import scope_for


async def sleep(until: times.Duration | datetime, *, step: str | None = None) -> None:
    """Wait for this long, or until this time, holding no worker."""
    scope, when = scope_for("sleep"), times.moment(until, "A sleep")
    slot, new = await scope.match("sleep", step, str(when))
    if isinstance(when, datetime):
        await scope.answer_to(scope.request(slot, "sleep", None, until=when.isoformat()), new)
    else:
        await scope.answer_to(scope.request(slot, "sleep", when or 0), new)


async def receive(
    prompt: str | None = None, *, timeout: times.Duration | None = None, step: str | None = None
) -> str | None:
    """The next message that is sent to the run, or None at the time-out. `prompt` is shown with the request.

    Files in the message are only named.
    """
    scope, seconds = scope_for("receive"), times.optional_seconds(timeout, "timeout")
    journal, mailbox = scope.steps.journal, scope.steps.mailbox
    slot, changes = await scope.match("receive", step, ascii(prompt))
    request = scope.request(slot, "message", seconds, prompt=prompt and str(prompt))
    if "message" not in journal.get(slot):
        if mailbox.answer(request["id"]) or (message := mailbox.take_message_for(request["id"])) is None:
            await scope.answer_to(request, changes)
            return None
        text = message.data["text"]
        changes.add(journal.extend(slot, message=message.number, text=text and attachments.text_of(text)))
        changes.closes += mailbox.withdraw([request["id"]])
    await mailbox.save(changes)
    return journal.get(slot)["text"]  # type: ignore[no-any-return]

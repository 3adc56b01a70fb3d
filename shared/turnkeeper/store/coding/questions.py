"""What a stage's process asks a person. A question is its job's, so it outlives the process."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from turnkeeper.encoding import digest, dumps
from turnkeeper.errors import InvalidInput
from turnkeeper.redaction import redact
from turnkeeper.store.run.transitions import LockedRun
from turnkeeper.store.waits import inbox

LONGEST = 10_000
_MOST = 100


def ask(job: LockedRun, command_id: str, text: str, timeout: float | None) -> str:
    """Returns the question's id. The same words are one question, until this command has heard the answer."""
    text = redact(text.strip())
    if not 0 < len(text) <= LONGEST or "\0" in text:
        raise InvalidInput(f"A question has 1 to {LONGEST} characters, and no NUL.")
    mail = inbox.of_kinds(job.connection, job.id, "question", "heard", "rework", "retry")
    heard = {each.data["id"] for each in mail if each.kind == "heard" and each.data["command"] == command_id}
    rounds = sum(each.kind in ("rework", "retry") for each in mail)
    ids = (digest(dumps([job.id, rounds, text, repeat]))[:10] for repeat in range(len(heard) + 1))
    question_id = next(each for each in ids if each not in heard)
    if question_id not in (asked := {each.data["id"] for each in mail if each.kind == "question"}):
        if len(asked) >= _MOST:
            raise InvalidInput(f"A job can ask {_MOST} questions, and this one has. Decide for yourself.")
        job.post("question", id=question_id, text=text, timeout=timeout)
        job.wake()
    return question_id


def answer_to(connection: sa.Connection, job_id: str, question_id: str) -> dict[str, Any] | None:
    """Its text is None if the question has timed out, or was ended without one."""
    mail = inbox.of_kinds(connection, job_id, "message", "answer")
    return next(({"text": each.data.get("text")} for each in mail if each.data.get("request") == question_id), None)


def note_heard(job: LockedRun, command_id: str, question_id: str) -> None:
    if not inbox.with_key(job.connection, [job.id], key := f"heard {command_id} {question_id}"):
        job.post("heard", key=key, id=question_id, command=command_id)
        job.wake()

"""Where a run has left its conversation, however it ended."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from turnkeeper import kinds, transcript
from turnkeeper.earlier import RECORD, TRIES, Earlier, has_had_a_response, is_leaving_out
from turnkeeper.model import Status
from turnkeeper.store.db.tables import OF_A_THREAD, runs
from turnkeeper.store.run import records
from turnkeeper.store.run.transitions import LockedRun
from turnkeeper.store.thread import open_calls
from turnkeeper.store.waits import pending

_STORED = ("format", "history", "next_message", "fingerprint")
_TAIL = 4
"""Messages enough to hold a response with open calls, and what has come after it."""


def id_at(connection: sa.Connection, first_id: str, position: int) -> str:
    query = sa.select(runs.c.id).where(OF_A_THREAD, runs.c.first_id == first_id, runs.c.position == position)
    return str(connection.execute(query).scalar_one())


def before(run: LockedRun) -> Earlier:
    """What the run goes on from. That is stored when its turn in the thread comes, which for some it never does."""
    passed_over = []
    while not (stored := records.read(run.connection, run.id, [RECORD])) and (run.position or 1) > 1:
        passed_over.append(run := run.relative(id_at(run.connection, run.first_id, run.position - 1)))
    earlier = Earlier.loads(stored[RECORD]) if stored else Earlier()
    for each in reversed(passed_over):
        earlier = _after(earlier, each)
    return earlier


def after(run: LockedRun) -> Earlier:
    return _after(before(run), run)


def at_an_answer(name: str, checkpoint: dict[str, Any]) -> Earlier:
    stored = {field: checkpoint[field] for field in _STORED if field in checkpoint}
    return Earlier(stored, state=checkpoint.get("state", {}), agent=name, chain=checkpoint.get("final"), is_whole=True)


def _after(earlier: Earlier, run: LockedRun) -> Earlier:
    connection, read = run.connection, records.reader(run.connection, run)
    if not kinds.of(run).runs_user_code:
        return earlier
    stored = sa.select(runs.c.checkpoint).where(runs.c.id == run.id)
    checkpoint = run.columns.get("checkpoint") or connection.scalar(stored) or {}
    if run.status == Status.COMPLETED:
        journal, given, state = {}, {}, checkpoint.get("state", {})
    else:
        journal, given = open_calls.journal_of(connection, run.id), json.loads(read(["input"])["input"])
        state = _state(checkpoint or {"state": given.get("state", earlier.state)}, journal, read)
    if not kinds.of(run).has_transcript:
        return replace(earlier, state=state)
    is_unanswered = run.status != Status.COMPLETED and not has_had_a_response(run.usage, checkpoint)
    has_left_out = run.status != Status.COMPLETED and is_leaving_out(read([TRIES]))
    earlier = earlier.without_the_doubtful() if has_left_out and not is_unanswered else earlier
    if checkpoint.get("is_refused") or "history" not in checkpoint or (has_left_out and is_unanswered):
        ending = _with_only_its_start(earlier, checkpoint, given, read)
    elif run.status == Status.COMPLETED:
        ending = at_an_answer(run.name, checkpoint)
    else:
        ending = _cut_off(earlier, run, checkpoint, journal)
    if is_unanswered:
        ending = ending.doubting_all_since(earlier)
    if unread := [mail.data["text"] for mail in pending.unread(connection, run.id, run.mail, checkpoint)]:
        ending = replace(ending, said=ending.said + unread).doubting_all_since(ending)
    return replace(ending, state=state)


def _with_only_its_start(
    earlier: Earlier, checkpoint: dict[str, Any], given: dict[str, Any], read: transcript.Read
) -> Earlier:
    said = [given["prompt"]] if "prompt" in given and not checkpoint.get("is_refused") else []
    history = json.loads(read(["history"])["history"]) if given.get("history") else []
    used = {"next_message": checkpoint["next_message"]} if "next_message" in checkpoint else {}
    return replace(earlier, stored=earlier.stored | used, added=earlier.added + history, said=earlier.said + said)


def _cut_off(earlier: Earlier, run: LockedRun, checkpoint: dict[str, Any], journal: open_calls.Journal) -> Earlier:
    ending, writes = at_an_answer(run.name, checkpoint), open_calls.graph_writes(journal)
    chain = checkpoint.get("input") or ending.chain
    if not chain and (chain := earlier.chain_of(run.name, checkpoint.get("format", ""))):
        writes = earlier.writes + writes
    return replace(ending, added=_unstored(run, checkpoint, journal), chain=chain, is_whole=False, writes=writes)


def _state(checkpoint: dict[str, Any], journal: open_calls.Journal, read: transcript.Read) -> Any:
    state = checkpoint.get("state", {})
    if changes := [entry for entry in journal.values() if "set" in entry or "unset" in entry]:
        state = json.loads(read([state])[state]) if isinstance(state, str) else dict(state)
        for entry in changes:
            transcript.change_state(state, entry)
    return state


def _unstored(run: LockedRun, checkpoint: dict[str, Any], journal: open_calls.Journal) -> list[transcript.Message]:
    numbers = transcript.from_ranges(checkpoint["history"])[-_TAIL:]
    tail = checkpoint | {"history": transcript.to_ranges(numbers)}
    interrupted: Any = tail.pop("interrupted", None)
    messages = transcript.read_all(tail, records.reader(run.connection, run))
    results = open_calls.closing(messages, journal, open_calls.asked_since_the_response(run.connection, run.id))
    closing: list[transcript.Message] = [{"kind": "request", "parts": results}] if results else []
    return messages[len(numbers) :] + closing + [interrupted] * bool(interrupted)

"""New runs that begin where another once was. The original is only read."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from turnkeeper import kinds, starts, transcript
from turnkeeper.encoding import checked, digest, dumps
from turnkeeper.errors import InvalidInput, WrongStatus
from turnkeeper.model import RunInfo, Status
from turnkeeper.store.db import tables
from turnkeeper.store.run import creation, records, runs
from turnkeeper.store.run.transitions import locked


def fork(
    connection: sa.Connection, run_id: str, turn: int | None, prompt: starts.Prompt, model: str | None, key: str | None
) -> RunInfo:
    """Keep the run's first `turn` turns, or all of a completed run's."""
    original = runs.get(connection, run_id)
    if not (kind := kinds.of(original)).runs_user_code:
        raise InvalidInput(f"Run {run_id} is a {kind.name}, and only an agent's or a workflow's run can be forked.")
    if not kind.has_transcript and (turn is None or model):
        raise InvalidInput(
            f"Run {run_id} is a {kind.name}, so it has no conversation to follow up, and no model to change."
        )
    if turn is None and original.status != Status.COMPLETED:
        raise WrongStatus(f"Run {run_id} is {original.status}. Only a completed run can be followed up; see `send`.")
    kept = original.turns if turn is None else turn
    read = partial(records.read, connection, run_id)
    names = [transcript.turn_name(number) for number in range(min(kept, original.turns) + 1)]
    checkpoints = read(names) if kept > 0 else {}
    if kept == original.turns and any(_is_a_chats(each.model_dump(), run_id) for each in original.waiting_for):
        checkpoints[names[-1]] = dumps(runs.checkpoint(connection, run_id))
    if kept and transcript.turn_name(kept) not in checkpoints:
        finished = original.turns - (not read([transcript.turn_name(original.turns)]) and original.turns > 0)
        raise InvalidInput(f"Run {run_id} has no finished turn {kept}. Pick one from 0 (its start) to {finished}.")
    new = _copy(connection, original, read, model, key, [run_id, kept, starts.prompt_data(prompt), model])
    if kept == 0:
        return _created(connection, _with_input(new, prompt=starts.prompt_data(prompt)), run_id, kept)
    checkpoint = json.loads(checkpoints[transcript.turn_name(kept)])
    if not kind.has_transcript and "input" not in checkpoint:
        raise InvalidInput(f"Run {run_id} ended at turn {kept}. Pick one from 0 (its start) to {kept - 1}.")
    if prompt is not None and json.loads(new.records["input"]).get("chat") and _only_a_message(checkpoint, read):
        del checkpoint["request"]  # The prompt takes the place of what was sent after that answer.
    if not checkpoint.keys() & {"request", "input"}:
        return _created(connection, _after_the_end(new, checkpoint, read, prompt), run_id, kept, turns=0)
    if prompt is not None and not isinstance(prompt, str):
        raise InvalidInput("A prompt in the middle of a run is a message to it, so it must be a string.")
    new.records.update(checkpoints | _needed(checkpoints, checkpoint, read))
    return _created(connection, new, run_id, kept, prompt, turns=kept, checkpoint=checkpoint)


def _is_a_chats(request: dict[str, Any], run_id: str) -> bool:
    return request["kind"] == "message" and request["run_id"] == run_id and "tool" not in request


def _only_a_message(checkpoint: dict[str, Any], read: transcript.Read) -> bool:
    pending = transcript.unpack([checkpoint["request"]], read)[0]["parts"] if "request" in checkpoint else []
    return {part["part_kind"] for part in pending} == {"user-prompt"}


def _copy(
    connection: sa.Connection,
    original: RunInfo,
    read: transcript.Read,
    model: str | None,
    key: str | None,
    identity: Any,
) -> starts.NewRun:
    asked = connection.scalar(sa.select(tables.runs.c.asked_subjects).where(tables.runs.c.id == original.id)) or []
    if starts.check_label("model", model):
        asked = [subject for subject in asked if subject.startswith("group:")] + starts.model_subjects(model)
    new = starts.NewRun(
        kind=original.kind,
        name=original.name,
        records=read(["input", "history", "earlier"]),
        fingerprint=digest(dumps(identity)),
        key=starts.check_label("key", key),
        tenant=original.tenant,
        labels=original.labels,
        priority=original.priority,
        subjects=asked,
        budget=original.budget,
    )
    return _with_input(new, model=model)


def _with_input(new: starts.NewRun, **changes: Any) -> starts.NewRun:
    given = json.loads(new.records["input"]) | {name: value for name, value in changes.items() if value is not None}
    if changes.get("prompt") is not None:
        given.pop("input", None)
    return replace(new, records=new.records | {"input": dumps(given)})


def _after_the_end(new: starts.NewRun, checkpoint: Any, read: transcript.Read, prompt: starts.Prompt) -> starts.NewRun:
    """The conversation becomes the new run's history, and the tools' state comes along."""
    if prompt is None:
        raise InvalidInput("The run had its answer at that turn, so going on from there needs a prompt.")
    history, state = transcript.read_all(checkpoint, read), checkpoint.get("state")
    if any(part["part_kind"] == "tool-call" for message in history[-1:] for part in message["parts"]):
        raise InvalidInput("That answer is a tool call, whose result is stored once the chat goes on. Fork it then.")
    state = json.loads(read([state])[state]) if isinstance(state, str) else state
    new = _with_input(new, prompt=starts.prompt_data(prompt), history=len(history), state=state)
    if "final" in checkpoint:  # A framework's own state, which says more than the transcript.
        new = _with_input(new, earlier=True)
        new.records["earlier"] = dumps(transcript.read_carried(checkpoint["final"], read))
    return replace(new, records=new.records | {"history": dumps(history)})


def _needed(checkpoints: dict[str, str], last: dict[str, Any], read: transcript.Read) -> dict[str, str]:
    messages = read([transcript.record_name(number) for number in range(last.get("next_message", 0))])
    earlier = [json.loads(body) for body in checkpoints.values()]
    packed = [*map(json.loads, messages.values()), *(each["request"] for each in earlier if "request" in each)]
    shared = {name for message in packed for name in transcript.references(message).values()}
    chains = [each[field] for each in earlier for field in ("input", "final") if field in each]
    inputs = {transcript.input_name(chain["last"]) for chain in chains}
    return messages | read(shared | inputs | {each["state"] for each in earlier if isinstance(each.get("state"), str)})


def _created(
    connection: sa.Connection, new: starts.NewRun, original: str, turn: int, message: str | None = None, **columns: Any
) -> RunInfo:
    created = creation.create(connection, new, **columns)
    if created.id == new.id:
        with locked(connection, new.id) as run:
            run.emit("run.forked", original=original, turn=turn)
            if message is not None:
                run.post("message", text=checked(message, "The prompt"))
    return created

"""New runs that begin where another once was. The original is only read."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from turnkeeper import kinds, starts, transcript
from turnkeeper.earlier import Earlier
from turnkeeper.encoding import checked, digest, dumps
from turnkeeper.errors import InvalidInput, WrongStatus
from turnkeeper.model import RunInfo
from turnkeeper.store.run import creation, records, runs
from turnkeeper.store.run.transitions import LockedRun, locked
from turnkeeper.store.thread import endings


def follow_up(
    connection: sa.Connection, run_id: str, prompt: starts.Prompt, model: str | None, key: str | None
) -> RunInfo:
    with locked(connection, run_id) as original:
        _check_kind(original, needs_a_transcript=True)
        if not original.status.ended:
            raise WrongStatus(f"Run {run_id} is {original.status}. Only an ended run can be followed up; see `send`.")
        new = _copy(original, model, key, [run_id, original.turns, starts.prompt_data(prompt), model])
        return _created(original, _going_on(new, original, endings.after(original), prompt), original.turns)


def fork(
    connection: sa.Connection, run_id: str, turn: int, prompt: starts.Prompt, model: str | None, key: str | None
) -> RunInfo:
    """Keep the run's first `turn` turns. The lock keeps an erasure from missing the copy."""
    with locked(connection, run_id) as original:
        _check_kind(original, needs_a_transcript=bool(model))
        return _fork(original, turn, prompt, model, key)


def _check_kind(run: LockedRun, *, needs_a_transcript: bool) -> None:
    if not (kind := kinds.of(run)).runs_user_code:
        raise InvalidInput(f"Run {run.id} is a {kind.name}, and only an agent's or a workflow's run can be forked.")
    if needs_a_transcript and not kind.has_transcript:
        raise InvalidInput(
            f"Run {run.id} is a {kind.name}, so it has no conversation to follow up, and no model to change."
        )


def _fork(original: LockedRun, kept: int, prompt: starts.Prompt, model: str | None, key: str | None) -> RunInfo:
    connection, run_id, kind = original.connection, original.id, kinds.of(original)
    read = records.reader(connection, original)
    names = [transcript.turn_name(number) for number in range(min(kept, original.turns) + 1)]
    checkpoints = read(names) if kept > 0 else {}
    if kept == original.turns and any(
        each["kind"] == "message" and "tool" not in each for each in original.waiting_for
    ):
        checkpoints[names[-1]] = dumps(runs.checkpoint(connection, run_id))
    if kept and transcript.turn_name(kept) not in checkpoints:
        finished = original.turns - (not read([transcript.turn_name(original.turns)]) and original.turns > 0)
        raise InvalidInput(f"Run {run_id} has no finished turn {kept}. Pick one from 0 (its start) to {finished}.")
    new = _copy(original, model, key, [run_id, kept, starts.prompt_data(prompt), model])
    if (earlier := endings.before(original)) != Earlier():
        new.records.update(earlier.copied(read))
    if kept == 0:
        return _created(original, _with_input(new, prompt=starts.prompt_data(prompt)), kept)
    checkpoint = json.loads(checkpoints[transcript.turn_name(kept)])
    if not kind.has_transcript and "input" not in checkpoint:
        raise InvalidInput(f"Run {run_id} ended at turn {kept}. Pick one from 0 (its start) to {kept - 1}.")
    if prompt is not None and json.loads(new.records["input"]).get("chat") and _only_a_message(checkpoint, read):
        del checkpoint["request"]  # The prompt takes the place of what was sent after that answer.
    if not checkpoint.keys() & {"request", "input"}:
        new = _going_on(new, original, earlier := endings.at_an_answer(original.name, checkpoint), prompt)
        if any(part["part_kind"] == "tool-call" for part in transcript.parts_of(earlier.history(read)[-1:])):
            raise InvalidInput(
                "That answer is a tool call, whose result is stored once the chat goes on. Fork it then."
            )
        return _created(original, new, kept)
    if prompt is not None and not isinstance(prompt, str):
        raise InvalidInput("A prompt in the middle of a run is a message to it, so it must be a string.")
    new.records.update(checkpoints | _needed(checkpoints, checkpoint, read))
    return _created(original, new, kept, prompt, turns=kept, checkpoint=checkpoint)


def _only_a_message(checkpoint: dict[str, Any], read: transcript.Read) -> bool:
    pending = transcript.unpack([checkpoint["request"]], read)[0]["parts"] if "request" in checkpoint else []
    return {part["part_kind"] for part in pending} == {"user-prompt"}


def _copy(original: LockedRun, model: str | None, key: str | None, identity: Any) -> starts.NewRun:
    asked = original.asked_subjects
    if starts.check_label("model", model):
        asked = [subject for subject in asked if subject.startswith("group:")] + starts.model_subjects(model)
    new = starts.NewRun(
        kind=original.kind,
        name=original.name,
        records=records.read(original.connection, original.id, ["input", "history"]),
        fingerprint=digest(dumps(identity)),
        key=starts.check_label("key", key),
        tenant=original.tenant or None,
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


def _going_on(new: starts.NewRun, original: LockedRun, earlier: Earlier, prompt: starts.Prompt) -> starts.NewRun:
    """The conversation and the tools' state come along, in the place of those that the original began with."""
    if prompt is None:
        raise InvalidInput("The run had ended there, so going on needs a prompt.")
    given = json.loads(_with_input(new, prompt=starts.prompt_data(prompt)).records["input"])
    given = {name: value for name, value in given.items() if name not in ("history", "state")}
    copies = earlier.copied(records.reader(original.connection, original))
    return replace(new, records=copies | {"input": dumps(given)})


def _needed(checkpoints: dict[str, str], last: dict[str, Any], read: transcript.Read) -> dict[str, str]:
    messages = read([transcript.record_name(number) for number in range(last.get("next_message", 0))])
    earlier = [json.loads(body) for body in checkpoints.values()]
    packed = [*map(json.loads, messages.values()), *(each["request"] for each in earlier if "request" in each)]
    shared = {name for message in packed for name in transcript.references(message).values()}
    chains = [each[field] for each in earlier for field in ("input", "final") if field in each]
    longest = {(chain["of"], chain["first"]): chain for chain in sorted(chains, key=lambda chain: chain["last"])}
    inputs = {name for chain in longest.values() for name in transcript.chain_names(chain)}
    return messages | read(shared | inputs | {each["state"] for each in earlier if isinstance(each.get("state"), str)})


def _created(original: LockedRun, new: starts.NewRun, turn: int, message: str | None = None, **columns: Any) -> RunInfo:
    root = original.relative(original.root_id or original.id)
    created = creation.create(original.connection, new, copied_thread=root.thread or root.copied_thread, **columns)
    if created.id == new.id:
        with locked(original.connection, new.id) as run:
            run.emit("run.forked", original=original.id, turn=turn)
            if message is not None:
                run.post("message", text=checked(message, "The prompt"))
    return created

"""The one statement that makes many runs' claims and plain writes. PostgreSQL only.

It holds no transaction open for a frozen worker to keep, and waits for no row. It passes over any move that is not
plain, or whose run is locked. The caller then makes that one under the run's lock, and finds out why.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from turnkeeper.encoding import dumps
from turnkeeper.store.db import notifications, prepared
from turnkeeper.store.run.events import NewEvent
from turnkeeper.store.turn.claims import Claim

Act = Literal["claim", "save", "advance", "complete"]

_LARGE_BYTES = 2**18
_JSON = ("checkpoint", "waiting_for", "usage")
_CLAIMED = ", ".join(f"'{name}', run.{name}" + "::json" * (name in _JSON) for name in Claim._fields)

_OWNS = "run.epoch = given.epoch"
_IS_NEW = "run.status = 'running' AND run.writes < given.number"
_MAY_END = f"{_IS_NEW} AND NOT (run.cancel_requested OR run.pause_requested)"
_IF: dict[Act, str] = {
    "claim": "run.status = 'queued'",
    "save": _IS_NEW,
    "advance": _MAY_END,
    "complete": f"""{_MAY_END} AND run.mail = given.mail AND run.children = 0 AND NOT (run.holding OR run.drafting)
        AND NOT EXISTS (SELECT FROM turnkeeper_hooks WHERE occasion = 'ended' AND queue = run.queue)""",
}

_NOW = "statement_timestamp()"
_SAVE = {
    "writes": "given.number",
    "seq": "run.seq + given.events",
    "seconds": "run.seconds + given.seconds",
    **{name: f"coalesce(given.{name}, run.{name})" for name in ("checkpoint", "usage", "turns", "drafting")},
}
_END = _SAVE | {"step": "run.step + 1", "retries": "0", "deaths": "0", "crashes": "0", "waiting_for": "'[]'"}
_SET: dict[Act, dict[str, str]] = {
    "claim": {"status": "'running'", "epoch": "run.epoch + 1", "worker": "given.worker", "published_at": _NOW},
    "save": _SAVE,
    "advance": _END
    | {
        "status": "'queued'",
        "due_at": _NOW,
        "published_at": f"CASE WHEN given.publish AND NOT run.limited THEN {_NOW} END",
    },
    "complete": _END
    | {"status": "'completed'", "output": "given.output", "ended_at": _NOW}
    | dict.fromkeys(("due_at", "published_at", "deadline_at"), "NULL"),
}

# A join by `= ANY` cannot be hashed, so a plan made for a small table does not go on to scan a large one.
_MOVING = """
WITH moved AS (
    UPDATE turnkeeper_runs AS run SET updated_at = statement_timestamp(), {changes}
    FROM json_to_recordset($1::json) AS given (
        id uuid, act text, epoch integer, worker text, number integer, events integer, checkpoint text, usage text,
        turns integer, seconds float, drafting boolean, publish boolean, mail integer, output text
    ), LATERAL (
        SELECT run.id FROM turnkeeper_runs AS run WHERE run.id = given.id AND {condition} FOR NO KEY UPDATE SKIP LOCKED
    ) AS plain
    WHERE run.id = ANY (ARRAY[plain.id])
    RETURNING run.id, run.seq - given.events AS last_seq, {reply} AS reply,
        run.watched AND given.act <> 'claim' OR given.act = 'complete' AS told
)"""
_WRITING = """, written AS (
    INSERT INTO turnkeeper_records (run_id, name, body)
    SELECT id, name, body FROM json_to_recordset($2::json) AS new (id uuid, name text, body text)
    WHERE id = ANY (ARRAY(SELECT id FROM moved))
    ON CONFLICT (run_id, name) DO UPDATE SET body = excluded.body
), logged AS (
    INSERT INTO turnkeeper_events (run_id, seq, type, at, data)
    SELECT new.id, last_seq + place, type, statement_timestamp(), data
    FROM json_to_recordset($3::json) AS new (id uuid, place integer, type text, data text)
    JOIN moved ON new.id = ANY (ARRAY[moved.id])
)"""
_DROPPING = """, dropped AS (
    DELETE FROM turnkeeper_records AS record USING json_to_recordset($4::json) AS old (id uuid, name text)
    WHERE old.id = ANY (ARRAY(SELECT id FROM moved))
        AND record.run_id = ANY (ARRAY[old.id]) AND record.name = ANY (ARRAY[old.name])
)"""
_TELLING = f" SELECT id, reply, CASE WHEN told THEN pg_notify('{notifications.RUNS}', id::text) END FROM moved"


@dataclass
class Move:
    run_id: str
    act: Act
    given: dict[str, Any]
    """Its other columns of the statement's `given`."""
    records: Mapping[str, str] = field(default_factory=dict)
    events: Sequence[NewEvent] = ()
    drop: Sequence[str] = ()
    """Only with the end of a turn."""

    @property
    def is_large(self) -> bool:
        texts = (*self.records.values(), *self.given.values())
        return sum([len(text) for text in texts if isinstance(text, str)]) > _LARGE_BYTES


def make(line: prepared.Line, moves: Sequence[Move]) -> dict[str, str]:
    """For each run that has moved, as JSON: its claim, or else whether it is in flight."""
    acts = tuple(sorted({move.act for move in moves}))
    given = [{"id": move.run_id, "act": move.act, "events": len(move.events), **move.given} for move in moves]
    records = [{"id": move.run_id, "name": name, "body": body} for move in moves for name, body in move.records.items()]
    events = [
        {"id": move.run_id, "place": place, "type": type, "data": dumps(data)}
        for move in moves
        for place, (type, data) in enumerate(move.events, 1)
    ]
    drop = [{"id": move.run_id, "name": name} for move in moves for name in move.drop]
    statement, count = _statement(acts)
    return line.pairs(statement, *map(dumps, (given, records, events, drop)[:count]))


@cache
def _statement(acts: tuple[Act, ...]) -> tuple[prepared.Statement, int]:
    """With the number of its parameters. It has only the parts that these acts need, since each costs to set up."""

    def by_act(choices: Mapping[Act, str], otherwise: str = "NULL") -> str:
        if len(choices) == len(acts) and len(set(choices.values())) == 1:
            return choices[acts[0]]
        cases = " ".join(f"WHEN '{act}' THEN {choice}" for act, choice in choices.items())
        return f"CASE given.act {cases} ELSE {otherwise} END"

    changes = [
        f"{column} = " + by_act({act: _SET[act][column] for act in acts if column in _SET[act]}, f"run.{column}")
        for column in sorted({column for act in acts for column in _SET[act]})
    ]
    replies = dict.fromkeys(acts, "to_json(run.published_at IS NOT NULL)")
    replies |= {"claim": f"json_build_object({_CLAIMED})"} if "claim" in acts else {}
    condition = f"{_OWNS} AND " + by_act({act: _IF[act] for act in acts})
    text = _MOVING.format(changes=", ".join(changes), condition=condition, reply=by_act(replies))
    ends, writes = bool({"advance", "complete"} & set(acts)), acts != ("claim",)
    text += _WRITING * writes + _DROPPING * ends + _TELLING
    return prepared.Statement("_".join(["turnkeeper", *acts]).encode(), text), 1 + 2 * writes + ends

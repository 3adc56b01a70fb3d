"""Stands in for an operator: answers approvals, and settles unsafe calls that are in doubt. It repairs nothing else."""

import contextlib
import json
import secrets

import psutil

from turnkeeper import WrongStatus

_OPEN = """
SELECT id::text, request FROM turnkeeper_runs, json_array_elements(waiting_for::json) AS request
WHERE ended_at IS NULL AND status IN ('waiting', 'blocked') AND request ->> 'kind' IN ('approval', 'unsafe_call')
"""
_LOST_WORKERS = "SELECT data::json ->> 'worker' FROM turnkeeper_events WHERE run_id = %s AND type = 'run.recovered'"


class Attendant:
    def __init__(self, rig):
        self._rig, self._started, self._read = rig, set(), 0

    def answer_all(self):
        for run_id, request in self._rig.query(_OPEN):
            with contextlib.suppress(WrongStatus):  # An answer whose reply was lost has got there after all.
                self._answer(run_id, request)

    def _answer(self, run_id, request):
        client, which = self._rig.client, {"request": request["id"], "by": "soak"}
        if not (call := (request.get("args") or {}).get("call")):  # A job asks whether it may merge.
            client.approve(run_id, **which)
            return
        where, token = {name: call[name] for name in ("label", "turn", "place")}, secrets.token_hex(6)
        decision = self._decide(run_id, request["kind"], call)
        # Noted first, since the run may act on the answer before the reply is back.
        self._rig.log.note("answer", **where, kind=request["kind"], decision=decision, token=token)
        if decision == "approve":
            client.approve(run_id, **which)
        else:
            getattr(client, decision)(run_id, token, **which)

    def _decide(self, run_id, kind, call):
        if kind == "approval":
            return "approve" if call["allowed"] else "deny"
        # A worker that is only frozen may yet start the call, so its absence from the log proves nothing.
        lost = [int(worker.split(":")[-2]) for (worker,) in self._rig.query(_LOST_WORKERS, run_id)]
        may_yet_start = any(map(psutil.pid_exists, lost))
        if (call["label"], call["turn"], call["place"]) in self._starts():
            return "supply"
        return "deny" if may_yet_start else "approve"

    def _starts(self):
        with (self._rig.folder / "probe.log").open("rb") as log:
            log.seek(self._read)
            lines = log.read().split(b"\n")[:-1]
        self._read += sum(len(line) + 1 for line in lines)
        notes = (note for note in map(json.loads, lines) if note["what"] == "start")
        self._started.update((note["label"], note["turn"], note["place"]) for note in notes)
        return self._started

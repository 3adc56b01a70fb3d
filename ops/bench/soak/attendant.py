"""Stands in for an operator: answers approvals, and settles unsafe calls that are in doubt. It repairs nothing else."""

import contextlib
import json

import psutil

from support.repos import git
from turnkeeper import WrongStatus

from .tail import Tail
from .words import digest, new_token

_RECOVERIES = "SELECT seq, data FROM turnkeeper_events WHERE run_id = %s AND type = 'run.recovered'"


class Attendant:
    def __init__(self, rig):
        self._rig, self._started, self._starts = rig, set(), Tail(rig.folder, "start")

    def answer(self, requests):
        for request in requests:
            if request["kind"] in ("approval", "unsafe_call"):
                with contextlib.suppress(WrongStatus):  # An answer whose reply was lost has got there after all.
                    (self._answer_a_job if "commit" in request["args"] else self._answer_a_call)(request)

    def _answer_a_job(self, request):
        shown = request["args"]
        label = shown["job"].removeprefix("ticket-") if shown["job"].startswith("ticket-") else shown["job"]
        lines = git(shown["workspace"], "show", f"{shown['commit']}:{label}").splitlines()
        self._rig.log.note("merge approved", label, lines=lines)
        self._rig.client.approve(request["run_id"], request=request["id"], by="soak")

    def _answer_a_call(self, request):
        run_id, which, token = request["run_id"], {"request": request["id"], "by": "soak"}, new_token()
        call = json.loads(request["args"]["call"])
        decision = self._settle(run_id, call) if request["kind"] == "unsafe_call" else call["verdict"]
        if decision == "edit" and "prompt" in request:  # A question has no arguments to edit.
            decision = "approve"
        elif decision == "edit":
            call |= {"edited": True}
            which["args"] = {"call": json.dumps(call)}
        where = {name: call[name] for name in ("label", "turn", "place")}
        args = digest(call, request["args"].get("answers"))
        # Noted first, since the run may act on the answer before the reply is back.
        self._rig.log.note("answer", **where, kind=request["kind"], decision=decision, token=token, args=args)
        if decision in ("approve", "edit"):
            self._rig.client.approve(run_id, **which)
        else:
            getattr(self._rig.client, decision)(run_id, f"result {token}", **which)

    def _settle(self, run_id, call):
        # A worker that is only frozen may yet start the call, so its absence from the log proves nothing.
        events = (self._rig.read(data, "event", run_id, seq) for seq, data in self._rig.query(_RECOVERIES, run_id))
        may_yet_start = any(psutil.pid_exists(int(event["worker"].split(":")[-2])) for event in events)
        self._started.update((note["label"], note["turn"], note["place"]) for note in self._starts.news())
        if (call["label"], call["turn"], call["place"]) in self._started:
            return "supply"
        return "deny" if may_yet_start else "approve"

"""Notes each run that stands still, with what it says and with the facts, all from one snapshot of the database."""

from datetime import datetime

_LONG_SECONDS = 20
_STANDING = f"""
SELECT id::text, status, reason, waiting_for, pinned, seq, extract(epoch FROM now())::float,
    extract(epoch FROM now() - updated_at)::float,
    ARRAY(SELECT id::text FROM turnkeeper_runs WHERE parent_id = run.id AND ended_at IS NULL),
    EXISTS(SELECT FROM turnkeeper_runs WHERE first_id = run.first_id AND position < run.position AND ended_at IS NULL)
FROM turnkeeper_runs AS run
WHERE ended_at IS NULL AND (status NOT IN ('queued', 'running') OR updated_at < now() - interval '{_LONG_SECONDS} s')
"""


class Census:
    def __init__(self, rig):
        self._rig, self._seen = rig, set()

    def take(self):
        """A standstill is noted when it is first seen, and again each time that it has lasted another long while."""
        rig, seen = self._rig, set()
        for run, status, reason, requests, pinned, seq, now, seconds, children, is_behind in rig.query(_STANDING):
            seen.add(standstill := (run, status, seq, seconds // _LONG_SECONDS))
            if standstill in self._seen:
                continue
            # Why a run gets no turn is worked out as it is read, and not stored.
            reason = rig.client.get(run).reason if status == "queued" else rig.read(reason, "reason", run)
            waits = [_wait(each, now) for each in rig.read(requests, "waiting_for", run)]
            facts = {"seconds": seconds, "on_a_host": pinned, "live_children": children, "is_behind": is_behind}
            rig.log.note("standstill", run, status=status, reason=reason, waits=waits, **facts)
        self._seen = seen


def _wait(request, now):
    overdue = now - datetime.fromisoformat(request["until"]).timestamp() if request.get("until") else 0
    return {"kind": request["kind"], "child": request.get("child_id"), "overdue": overdue}

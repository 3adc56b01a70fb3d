"""Stands in for a user who writes to a run: while its model is asked, where the script says, and when a tool asks."""

from turnkeeper import InvalidInput, WrongStatus

from .tail import Tail
from .words import new_token

_RUN = "SELECT run_id::text FROM turnkeeper_labels WHERE name = 'soak' AND value = %s"


class Messenger:
    def __init__(self, rig):
        self._rig, self._requests = rig, Tail(rig.folder, "request")
        self._keys, self.unsent = set(), []

    def write(self, requests):
        for note in self._requests.news():
            if note["invites"]:
                self._compose(note["label"], f"{note['label']} {note['turn']}", None)
        for request in requests:
            if request["kind"] == "message":
                self._compose(request["prompt"], request["id"], request["id"])
        while self.unsent:  # An outage leaves a message in doubt, until it is sent again under its key.
            self._send(*self.unsent[0])
            del self.unsent[0]

    def _compose(self, label, key, request):
        if key not in self._keys:
            self._keys.add(key)
            self.unsent.append((label, key, request, new_token()))

    def _send(self, label, key, request, token):
        [(run_id,), *_], times = self._rig.query(_RUN, label), 0
        try:
            while times < 2:
                self._rig.client.send(run_id, f"message {token}", key=key, request=request, by="soak")
                times += 1
        except (WrongStatus, InvalidInput):  # The run has ended, the request is closed, or two tools are asking.
            pass
        self._rig.log.note("message", label, token=token, accepted=times > 0)

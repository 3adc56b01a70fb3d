"""Follows the events of streamed runs live, as a chat's front end does."""

import contextlib
import threading
import time

from turnkeeper import StoreUnavailable


class Readers:
    def __init__(self, rig):
        self._rig, self._threads = rig, []

    @property
    def are_done(self):
        return not any(thread.is_alive() for thread in self._threads)

    def follow(self, label, run_id):
        self._rig.log.note("following", label)
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads.append(threading.Thread(target=self._read, args=[label, run_id], daemon=True))
        self._threads[-1].start()

    def _read(self, label, run_id):
        read = []
        while True:
            with contextlib.suppress(StoreUnavailable):
                for event in self._rig.client.events(run_id, after=read[-1][0] if read else 0, follow=True):
                    read.append([event.seq, event.type, event.data.get("text")])
                self._rig.log.note("read", label, events=read)
                return
            time.sleep(0.2)

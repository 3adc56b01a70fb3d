"""The tools' and the scripted model's own log, and the gates that hold them. It shares nothing with the product."""

import asyncio
import json
import os
import time
from collections import Counter
from pathlib import Path

from support.waiting import until

_at_gates = set()


class Probe:
    def __init__(self, folder=None):
        self.folder = Path(folder or os.environ["PROBE"])

    def note(self, what, label, **details):
        with (self.folder / "probe.log").open("a") as log:
            log.write(
                json.dumps({"what": what, "label": label, "pid": os.getpid(), "at": time.time(), **details}) + "\n"
            )

    def notes(self, what):
        path = self.folder / "probe.log"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [note for note in map(json.loads, lines) if note["what"] == what]

    def count(self, what):
        return Counter(note["label"] for note in self.notes(what))

    @property
    def starts(self):
        return self.count("start")

    @property
    def requests(self):
        return self.count("request")

    def wait_until(self, started=(), finished=()):
        until(lambda: set(started) <= set(self.starts) and set(finished) <= set(self.count("finish")), "the tools")

    def open(self, gate):
        (self.folder / f"gate-{gate}").touch()

    def is_open(self, gate):
        return gate is None or (self.folder / f"gate-{gate}").exists()

    def pass_gate(self, gate):
        until(lambda: self.is_open(gate), f"the gate {gate}", timeout=170)

    async def await_gate(self, gate):
        _at_gates.add(place := object())
        try:
            while not self.is_open(gate):
                # A crowd looks less often, or its looking would take the whole processor.
                await asyncio.sleep(max(0.01, len(_at_gates) / 1000))
        finally:
            _at_gates.discard(place)

"""Follows the log that the model and the tools write."""

import json


class Tail:
    def __init__(self, folder, what):
        self._path, self._start, self._read = folder / "probe.log", b'{"what": "%s"' % what.encode(), 0

    def news(self):
        with self._path.open("rb") as log:
            log.seek(self._read)
            lines = log.read().split(b"\n")[:-1]
        self._read += sum(len(line) + 1 for line in lines)
        return [json.loads(line) for line in lines if line.startswith(self._start)]

"""What one turn passes on to the next: a workflow's input, or a framework's own state.

It is stored as what is new in it, so a loop's cost stays flat.
"""

from __future__ import annotations

import json
from typing import Any

from turnkeeper import deltas, transcript
from turnkeeper.encoding import digest, dumps

_ROW_BYTES = 100
"""What reading one more record costs, besides its text."""


class Carried:
    """A checkpoint names a chain of records: one whole value, and a delta for each turn since.

    The chain is the checkpoint's `input`, or its `final` once the run has its answer. Forks rely on those names.
    """

    def __init__(self) -> None:
        self.text = "null"
        self._chain: dict[str, Any] | None = None

    @property
    def size(self) -> int:
        return len(self.text)

    def load(self, chain: dict[str, Any] | None, read: transcript.Read) -> None:
        if not chain:
            self.text = "null"
        elif chain != self._chain:
            self.text = dumps(transcript.read_carried(chain, read))
            if digest(self.text) != chain["digest"]:
                raise ValueError("The records do not add up to the input that was stored.")
        self._chain = chain

    def store(self, value: Any, run_id: str, turn: int, records: dict[str, str]) -> dict[str, Any]:
        """The chain begins anew once it has outgrown its value, which keeps both the writes and the reads in bounds."""
        text, chain = dumps(value), self._chain
        whole = f'["is",{text}]'
        record = dumps(deltas.between(json.loads(self.text), json.loads(text))) if chain else whole
        if (
            not chain
            or "is_closed" in chain
            or len(record) >= len(whole)
            or chain["bytes"] + len(record) > 4 * len(whole)
        ):
            # A thread's runs share their records, so a chain is named for the run that begins it.
            record, chain = whole, {"of": digest(run_id)[:12], "first": turn, "last": turn - 1, "bytes": 0}
        size = chain["bytes"] + len(record) + _ROW_BYTES
        self.text, self._chain = text, chain | {"last": chain["last"] + 1, "bytes": size, "digest": digest(text)}
        records[transcript.chain_names(self._chain)[-1]] = record
        return self._chain

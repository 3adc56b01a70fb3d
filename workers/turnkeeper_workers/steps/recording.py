"""What a crash test notes of its runs, to compare them and to pay for each model request once."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnkeeper.encoding import dumps

_RUN_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Recording:
    """A key names the same request or step in every trial, and sorts by its turn."""

    folder: Path
    trial: str

    def note(self, key: str, where: str, sent: Any) -> None:
        _write(self.folder / self.trial / key, {"where": where, "sent": without_ids(sent)})

    def notes(self) -> dict[str, Any]:
        return {path.name: json.loads(path.read_bytes()) for path in sorted((self.folder / self.trial).glob("*"))}

    def keep_response(self, key: str, response: Any) -> None:
        _write(self.folder / "responses" / key, response)

    def response(self, key: str) -> Any:
        path = self.folder / "responses" / key
        return json.loads(path.read_bytes()) if path.exists() else None


def without_ids(data: Any) -> Any:
    return json.loads(_RUN_ID.sub("RUN_ID", dumps(data)))


def _write(path: Path, data: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(dumps(data).encode())

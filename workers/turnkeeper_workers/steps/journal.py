"""The calls of one turn that have started or finished, and the state that tools keep for the run."""

from __future__ import annotations

import json
from typing import Any

from turnkeeper.encoding import checked, digest, dumps
from turnkeeper_workers.engine.turn import Changes, Turn

_PREFIX = "call/"
_LONGEST_INLINE_STATE = 600


class Journal:
    """Entries are named by the call's place in the response, since providers reuse their own ids.

    An entry with `result` has finished. One with only `starts` is a call that is unsafe to repeat, and may have run.
    Those with a `mark` are a call's waits, with the `child` that one started or the `message` that it took.
    """

    def __init__(self, turn: Turn, checkpoint: dict[str, Any], first_state: dict[str, Any]) -> None:
        mid_turn = bool(checkpoint) and "request" not in checkpoint
        stored = turn.read_prefix(_PREFIX) if mid_turn else {}
        self._entries: dict[str, dict[str, Any]] = {
            name.removeprefix(_PREFIX): json.loads(body) for name, body in stored.items()
        }
        self._stored_state = state = checkpoint.get("state", {}) if checkpoint else first_state
        self._state: dict[str, Any] = json.loads(turn.read([state])[state]) if isinstance(state, str) else dict(state)
        self._order = 0
        for entry in sorted(self._entries.values(), key=lambda entry: entry["order"]):
            self._order = entry["order"]
            self._change_state(entry)

    def get(self, slot: str) -> dict[str, Any]:
        return self._entries.get(slot, {})

    def put(self, slot: str, entry: dict[str, Any]) -> Changes:
        self._order = entry["order"] = self._order + 1
        self._entries[slot] = entry
        self._change_state(entry)
        return Changes(records={_PREFIX + slot: dumps(entry)})

    def extend(self, slot: str, **fields: Any) -> Changes:
        return self.put(slot, self.get(slot) | fields)

    def under(self, prefix: str) -> dict[str, dict[str, Any]]:
        return {slot: entry for slot, entry in self._entries.items() if slot.startswith(prefix)}

    def values(self, field: str) -> list[Any]:
        return [entry[field] for entry in self._entries.values() if field in entry]

    def names(self) -> list[str]:
        return [_PREFIX + slot for slot in self._entries]

    def copy_state(self) -> dict[str, Any]:
        return json.loads(dumps(self._state)) if self._state else {}

    def store_state(self, records: dict[str, str]) -> dict[str, Any]:
        """The checkpoint's field for the state. A long one is a record, written only when it changes."""
        if len(text := dumps(self._state)) <= _LONGEST_INLINE_STATE:
            return {"state": dict(self._state)} if self._state else {}
        if (name := f"state/{digest(text)}") != self._stored_state:
            records[name] = text
        return {"state": name}

    def _change_state(self, entry: dict[str, Any]) -> None:
        self._state.update(entry.get("set", {}))
        for key in entry.get("unset", ()):
            self._state.pop(key, None)


def state_changes(before: dict[str, Any], after: dict[str, Any], tool: str) -> dict[str, Any]:
    """The fields of an entry that say how a call changed its copy of the state."""
    after = checked(after, f'The state that the tool "{tool}" keeps') if after else {}
    changed = {key: value for key, value in after.items() if key not in before or dumps(before[key]) != dumps(value)}
    changes = {"set": changed, "unset": sorted(before.keys() - after.keys())}
    return {name: value for name, value in changes.items() if value}

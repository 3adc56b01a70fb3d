"""The steps of one turn that have started or finished, and the state that they keep for the run."""

from __future__ import annotations

import json
from typing import Any

from turnkeeper.encoding import checked, digest, dumps
from turnkeeper.transcript import change_state
from turnkeeper_workers.engine.turn import Changes, Turn

Entry = dict[str, Any]

_PREFIX = "call/"
_LONGEST_INLINE_STATE = 600


class Journal:
    """An entry's slot is a path. A tool call's is its place in the response, and a step's is below its caller's.

    An entry with `result` has finished. One with only `starts` is a call that is unsafe to repeat, and may have run.
    """

    def __init__(self, turn: Turn, state: dict[str, Any] | str, *, is_resumed: bool) -> None:
        stored = turn.read_prefix(_PREFIX) if is_resumed else {}
        self._entries: dict[str, Entry] = {name.removeprefix(_PREFIX): json.loads(it) for name, it in stored.items()}
        self._order = max((entry["order"] for entry in self._entries.values()), default=0)
        self._stored_state = state
        self._first_state = turn.read([state])[state] if isinstance(state, str) else dumps(state)
        self._state_changes = {slot: it for slot, it in self._in_order() if "set" in it or "unset" in it}
        # Schema 4's first release did not note whose run a child is.
        if unnamed := [entry for entry in self._entries.values() if "child" in entry and "sort" not in entry]:
            names = turn.children_names()
            for entry in unnamed:
                entry["agent"] = names.get(entry["child"])

    def get(self, slot: str) -> Entry:
        return self._entries.get(slot, {})

    def put(self, slot: str, entry: Entry) -> Changes:
        self._order = entry["order"] = self._order + 1
        self._entries[slot] = entry
        if "set" in entry or "unset" in entry:
            self._state_changes[slot] = entry
        return Changes(records={_PREFIX + slot: dumps(entry)})

    def extend(self, slot: str, **fields: Any) -> Changes:
        return self.put(slot, self.get(slot) | fields)

    def steps_of(self, slot: str) -> dict[str, Entry]:
        """Those that the call in this slot has made itself."""
        return {each: entry for each, entry in self._in_order() if each.rpartition("/")[0] == slot}

    def values(self, field: str) -> list[Any]:
        return [entry[field] for entry in self._entries.values() if field in entry]

    def names(self) -> list[str]:
        return [_PREFIX + slot for slot in self._entries]

    def state(self, before: str | None = None) -> dict[str, Any]:
        """A copy. A call that starts again from its top gets it as it was `before` its own steps."""
        state: dict[str, Any] = json.loads(self._first_state)
        for slot, entry in self._state_changes.items():
            if not (before and slot.startswith(f"{before}/")):
                change_state(state, entry)
        return state

    def state_changes_below(self, slot: str) -> list[Entry]:
        return [entry for each, entry in self._state_changes.items() if each.startswith(f"{slot}/")]

    def store_state(self, records: dict[str, str]) -> dict[str, Any]:
        """The checkpoint's field for the state. A long one is a record, written only when it changes."""
        if len(text := dumps(state := self.state())) <= _LONGEST_INLINE_STATE:
            return {"state": state} if state else {}
        if (name := f"state/{digest(text)}") != self._stored_state:
            records[name] = text
        return {"state": name}

    def _in_order(self) -> list[tuple[str, Entry]]:
        return sorted(self._entries.items(), key=lambda pair: pair[1]["order"])


def state_changes(before: dict[str, Any], after: dict[str, Any], owner: str) -> Entry:
    """The fields of an entry that say how a call changed its copy of the state."""
    after = checked(after, f"The state that the {owner} keeps") if after else {}
    changed = {key: value for key, value in after.items() if key not in before or dumps(before[key]) != dumps(value)}
    changes = {"set": changed, "unset": sorted(before.keys() - after.keys())}
    return {name: value for name, value in changes.items() if value}

"""The difference between two JSON values, which is small when one has grown out of the other.

A delta is `["is", value]`, `["text", kept, added]`, `["dict", dropped, deltas by key]` or `["list", pieces]`. A piece
is `[start, stop]` for a run of old items, `{"new": item}`, or `{"old": place, "delta": delta}`.
"""

from __future__ import annotations

from typing import Any

from turnkeeper.encoding import dumps

Delta = list[Any]


def between(old: Any, new: Any) -> Delta:
    if isinstance(old, list) and isinstance(new, list):
        return ["list", _pieces(old, new)]
    if isinstance(old, str) and isinstance(new, str) and old and new.startswith(old):
        return ["text", len(old), new[len(old) :]]
    if isinstance(old, dict) and isinstance(new, dict):
        kept = [key for key in old if key in new]
        if kept == list(new)[: len(kept)]:  # Otherwise the order of the keys would be lost.
            changed = (key for key in new if key not in old or dumps(old[key]) != dumps(new[key]))
            return [
                "dict",
                [key for key in old if key not in new],
                {key: between(old.get(key), new[key]) for key in changed},
            ]
    return ["is", new]


def apply(old: Any, delta: Delta) -> Any:
    match delta:
        case ["is", value]:
            return value
        case ["text", kept, added]:
            return old[:kept] + added
        case ["dict", dropped, deltas]:
            new = old | {key: apply(old.get(key), each) for key, each in deltas.items()}
            for key in dropped:
                del new[key]
            return new
        case ["list", pieces]:
            items: list[Any] = []
            for piece in pieces:
                if isinstance(piece, list):
                    items += old[piece[0] : piece[1]]
                else:
                    items.append(piece["new"] if "new" in piece else apply(old[piece["old"]], piece["delta"]))
            return items
    raise ValueError("This is no delta.")


def _pieces(old: list[Any], new: list[Any]) -> list[Any]:
    texts = [*map(dumps, old)]
    places = {text: place for place, text in reversed(list(enumerate(texts)))}
    pieces: list[Any] = []
    follows = 0
    for item in new:
        text = dumps(item)
        place = follows if texts[follows : follows + 1] == [text] else places.get(text)
        if place is None and follows < len(old) and len(dumps(delta := between(old[follows], item))) < len(text) / 2:
            pieces.append({"old": (place := follows), "delta": delta})
        elif place is None:
            pieces.append({"new": item})
            continue
        elif pieces and isinstance(pieces[-1], list) and pieces[-1][1] == place:
            pieces[-1][1] += 1
        else:
            pieces.append([place, place + 1])
        follows = place + 1
    return pieces

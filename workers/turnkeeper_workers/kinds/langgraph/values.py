"""A graph's values as JSON. LangGraph's own serialiser writes msgpack, and imports the classes that it names.

Whatever is no JSON value becomes an object with a `$`. Loading finds classes only in modules that are imported
already, and calls no validator and no `__init__` of theirs.
"""

from __future__ import annotations

import base64
import dataclasses
import math
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import Path
from typing import Any, cast
from uuid import UUID
from zoneinfo import ZoneInfo

from langchain_core.messages import BaseMessage
from langgraph.types import Command, Send
from pydantic import BaseModel

from turnkeeper import transcript
from turnkeeper.encoding import dumps, plain, typed
from turnkeeper.errors import UnstorableValue
from turnkeeper_workers.kinds.adapter import Unreadable
from turnkeeper_workers.steps import errors

_TEXT = frozenset({str})
_AS_THEY_ARE = frozenset({str, int, bool, type(None)})
_COLLECTIONS: dict[str, Any] = {each.__name__: each for each in (tuple, set, frozenset)}
_MAPPINGS: dict[str, Any] = {each.__name__: each for each in (OrderedDict, Counter, dict)}
_SCALARS: dict[str, Any] = {each.__name__: each for each in (datetime, date, time, timedelta, Decimal, UUID, Path)}


def dump(value: Any, what: str) -> Any:
    try:
        return _dump(value)
    except (TypeError, RecursionError) as error:
        raise UnstorableValue(
            f"{what} cannot be stored: {error}. Use JSON values, messages, or dataclasses and Pydantic models that "
            "are defined at the top of a module. Pass clients and secrets in the graph's context."
        ) from None


def _dump(value: Any) -> Any:
    """It goes over the whole conversation in each superstep, so the commonest cases come first."""
    match value:
        case dict():
            name = "dict" if type(value) is dict else _first_name(_MAPPINGS, value)
            if name == "dict" and "$" not in value and _TEXT.issuperset(map(type, value)):
                return {key: item if type(item) in _AS_THEY_ARE else _dump(item) for key, item in value.items()}
            return {"$": name, "value": [[_dump(key), _dump(item)] for key, item in value.items()]}
        case Enum():
            return _instance("enum", value, value=value.value)
        case float() if not math.isfinite(value):
            return {"$": "float", "value": str(value)}
        case None | str() | int() | float():
            return value
        case list():
            return [*map(_dump, value)]
        case BaseModel():
            private = {"private": value.__pydantic_private__} if value.__pydantic_private__ else {}
            if isinstance(value, BaseMessage):
                return _instance("message", value, value=dict(value), **private)
            unset = [name for name in type(value).model_fields if name not in value.model_fields_set]
            return _instance("model", value, value=dict(value), unset=unset, **private)
        case Send():
            return {"$": "send", "value": _dump([value.node, value.arg, value.timeout])}
        case tuple() if hasattr(value, "_fields"):
            return _instance("namedtuple", value, value=[*value])
        case tuple() | set() | frozenset():
            items = [*map(_dump, value)]
            return {
                "$": _first_name(_COLLECTIONS, value),
                "value": items if isinstance(value, tuple) else sorted(items, key=dumps),
            }
        case deque():
            return {"$": "deque", "value": _dump([[*value], value.maxlen])}
        case bytes():
            return {"$": "bytes", "value": base64.b64encode(value).decode()}
        case datetime(tzinfo=ZoneInfo(key=str(zone))):
            return {"$": "zoned", "value": [value.isoformat(), zone]}
        case BaseException():
            return {"$": "error", "value": _dump(errors.dump(value))}
    if name := _first_name(_SCALARS, value):
        return {"$": name, "value": plain(value, "It")}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _instance(
            "dataclass", value, value={it.name: getattr(value, it.name) for it in dataclasses.fields(value)}
        )
    raise TypeError(f"it holds a {type(value).__name__}")


def load(data: Any) -> Any:
    if not isinstance(data, dict):
        return [*map(load, data)] if isinstance(data, list) else data
    if "$" not in data:
        return {key: item if type(item) in _AS_THEY_ARE else load(item) for key, item in data.items()}
    form, value = data["$"], load(data["value"])
    if "class" in data:
        return _load_instance(data, value)
    match form:
        case "float":
            return float(value)
        case "send":
            return Send(value[0], value[1], timeout=value[2])
        case "deque":
            return deque(*value)
        case "bytes":
            return base64.b64decode(value)
        case "zoned":
            return datetime.fromisoformat(value[0]).astimezone(ZoneInfo(value[1]))
        case "error":
            return errors.load(value)
    if form in _SCALARS:
        return typed(_SCALARS[form], value)
    return _MAPPINGS[form](dict(value)) if form in _MAPPINGS else _COLLECTIONS[form](value)


def pack(data: Any) -> dict[str, Any]:
    """Each message once, however many subgraphs and `Send`s hold the history."""
    numbers: dict[str, int] = {}
    messages: list[Any] = []

    def number(message: Any) -> int:
        if (found := numbers.setdefault(dumps(message), len(messages))) == len(messages):
            messages.append(message)
        return found

    def packed(it: Any) -> Any:
        if not isinstance(it, list):
            return {key: packed(item) for key, item in it.items()} if isinstance(it, dict) else it
        if it and all(isinstance(item, dict) and item.get("$") == "message" for item in it):
            return {"$": "messages", "value": transcript.to_ranges(map(number, it))}
        return [*map(packed, it)]

    return {"messages": messages, "value": packed(data)}


def unpack(stored: dict[str, Any]) -> Any:
    def unpacked(it: Any) -> Any:
        if not isinstance(it, dict):
            return [*map(unpacked, it)] if isinstance(it, list) else it
        if it.get("$") == "messages":
            return [stored["messages"][number] for number in transcript.from_ranges(it["value"])]
        return {key: unpacked(item) for key, item in it.items()}

    return unpacked(stored["value"])


def _first_name(shapes: dict[str, Any], value: Any) -> str | None:
    return next((name for name, shape in shapes.items() if isinstance(value, shape)), None)


def _instance(form: str, instance: Any, **parts: Any) -> dict[str, Any]:
    shape: Any = type(instance)
    return {"$": form, "class": _findable_name(shape), **_dump(parts)}


@lru_cache(1000)
def _findable_name(shape: type) -> str:
    if _find(name := _name(shape)) is None:
        raise TypeError(f"another worker could not find the class {name}")
    return name


def _load_instance(data: dict[str, Any], value: Any) -> Any:
    shape: Any = _find(data["class"]) or object
    form = data["$"]
    if form in ("model", "message") and issubclass(shape, BaseModel):
        model = shape.model_construct(value.keys() - data.get("unset", ()), **value)
        for name, private in load(data["private"]).items() if "private" in data else ():
            setattr(model, name, private)
        return model
    if form == "enum" and issubclass(shape, Enum):
        return shape(value)
    if form == "namedtuple" and issubclass(shape, tuple):
        return tuple.__new__(shape, value)
    if form == "dataclass" and dataclasses.is_dataclass(shape):
        if shape is Command and value["graph"] == Command.PARENT:
            value["graph"] = Command.PARENT  # ToolNode compares it with `is`.
        instance: object = object.__new__(cast(type, shape))
        for name, item in value.items():
            object.__setattr__(instance, name, item)
        return instance
    raise Unreadable(f"it holds a {data['class']}, and the graph's module imports no such {form}")


def _name(shape: type) -> str:
    return f"{shape.__module__}:{shape.__qualname__}"


def _find(name: str) -> type[Any] | None:
    """`vars` passes by a module's `__getattr__`, which may import. A generic model is in no module."""
    module, _, path = name.partition(":")
    found: object = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return found
    alike = [each for each in _subclasses(BaseModel) if _name(each) == name]
    return alike[-1] if alike else None


def _subclasses(shape: type) -> Iterator[type]:
    below: list[type] = type.__subclasses__(shape)
    for each in below:
        yield each
        yield from _subclasses(each)

"""How values become stored JSON, and the limits on them."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic_core import PydanticSerializationError, to_json

from turnkeeper.errors import UnstorableValue

MAX_BYTES = 200 * 2**20
MAX_DEPTH = 100
BY_ALIAS = {"by_alias": True}
BY_NAME = {"by_alias": False, "round_trip": True}
"""For a model that is to be made again. One may be written under other aliases than it is read by."""

_ANY: TypeAdapter[Any] = TypeAdapter(Any, config=ConfigDict(ser_json_bytes="base64"))
_ITEMS_LOOKED_AT = 1000
_SURROGATE = re.compile("[\ud800-\udfff]")


def dumps(data: Any) -> str:
    """JSON text that any database can hold: NUL is escaped, and a lone surrogate becomes U+FFFD."""
    try:
        return to_json(data, inf_nan_mode="null").decode()
    except PydanticSerializationError:
        return to_json(_without_surrogates(data), inf_nan_mode="null").decode()


def plain(value: Any, what: str, adapter: TypeAdapter[Any] = _ANY, form: Mapping[str, Any] = BY_ALIAS) -> Any:
    """A value as dicts, lists and scalars. `what` names it in the error."""
    try:
        try:
            return adapter.dump_python(value, mode="json", **form)
        except (UnicodeEncodeError, PydanticSerializationError):  # Pydantic refuses a lone surrogate in a key.
            return _ANY.dump_python(_without_surrogates(adapter.dump_python(value, **form)), mode="json")
    except (ValueError, RecursionError) as error:
        raise UnstorableValue(
            f"{what} cannot be stored: {error}. Use JSON values, dataclasses or Pydantic models."
        ) from None


def checked(
    value: Any, what: str, adapter: TypeAdapter[Any] = _ANY, spare: int = 0, form: Mapping[str, Any] = BY_ALIAS
) -> Any:
    """Like `plain`, for a value that comes from outside and must be within the limits."""
    if value is None and adapter is _ANY:
        return None
    check_size(_least_size(value), what)
    data = plain(value, what, adapter, form)
    check_size(len(dumps(data).encode()), what)
    check_depth(data, what, spare)
    return data


def check_size(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise UnstorableValue(
            f"{what} is at least {size / 2**20:.1f} MiB as JSON, and the limit is {MAX_BYTES // 2**20} MiB. "
            "Keep the data elsewhere and pass a reference to it."
        )


def _least_size(value: Any) -> int:
    """Of the texts and files near its top. It copies none, so a huge one is refused before it takes more memory."""
    size, items = 0, [value]
    for item in itertools.islice(items, _ITEMS_LOOKED_AT):
        if isinstance(item, str):
            size += len(item)
        elif isinstance(item, bytes | bytearray):
            size += len(item) * 4 // 3
        elif len(items) < _ITEMS_LOOKED_AT:
            fields = getattr(item, "__dict__", {}) if isinstance(item, BaseModel) or is_dataclass(item) else item
            inner = fields.values() if isinstance(fields, dict) else fields if isinstance(fields, list | tuple) else ()
            items += itertools.islice(inner, _ITEMS_LOOKED_AT)
    return size


def check_depth(data: Any, what: str, spare: int = 0) -> None:
    """Pydantic writes deeper JSON than it reads. `spare` allows for the levels that wrap a checked value."""
    level = [data]
    for _ in range(MAX_DEPTH + spare + 1):
        if not (level := [each for each in level if isinstance(each, dict | list)]):
            return
        level = [item for each in level for item in (each.values() if isinstance(each, dict) else each)]
    raise UnstorableValue(f"{what} is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def typed(shape: Any, data: Any) -> Any:
    """The reverse of `plain`."""
    return list_adapter(shape).validate_json(dumps([data]), by_name=True)[0]


@cache
def list_adapter(shape: Any) -> TypeAdapter[Any]:
    """For a list of this shape: Pydantic takes no config for a dataclass on its own."""
    return TypeAdapter(list[shape], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def _without_surrogates(data: Any) -> Any:
    if isinstance(data, str):
        return _SURROGATE.sub("\ufffd", data)
    if isinstance(data, dict):
        return {_without_surrogates(key): _without_surrogates(item) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [_without_surrogates(item) for item in data]
    return data

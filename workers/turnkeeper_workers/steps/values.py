"""Values that go through JSON and back to the user's code: a step's result, a workflow's input and output."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from turnkeeper.encoding import BY_ALIAS, BY_NAME, checked, dumps, list_adapter, typed
from turnkeeper.errors import InvalidInput
from turnkeeper.starts import without_secrets


def stored(value: Any, what: str, shape: Any = Any, *, is_valid: bool = False) -> Any:
    """`checked`, for a value that code goes on with as a `shape`. It is refused if it would come back changed."""
    adapter, fault = list_adapter(shape if is_valid and not _uses(shape, "generator") else Any), None
    forms = []
    for form in (BY_ALIAS, BY_NAME):
        forms += checked([value], what, adapter, spare=1, form=form)
        if "**********" in dumps(forms[-1]):
            without_secrets(value, what)
        with suppress(ValidationError):
            if not _uses(shape, "model", "dataclass") or not (fault := _change(value, restored(shape, forms[-1]))):
                return forms[-1]
    if fault:
        raise InvalidInput(
            f"{what} would not come back from JSON as it is: {fault}. Annotate its exact class, give a union's members "
            "a field that tells them apart, and let a validator accept its own result. Or return a dict."
        )
    return forms[0]


def restored(shape: Any, data: Any) -> Any:
    """`typed`, for a value that code goes on with."""
    return _with_lists(shape, typed(shape, data))


def validated(shape: Any, value: Any) -> Any:
    return _with_lists(shape, list_adapter(shape).validate_python([value])[0])


def _with_lists(shape: Any, value: Any) -> Any:
    """Pydantic makes an iterator of an `Iterable`, as the SDKs' messages have. That could be read only once."""

    def listed(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: listed(each) for key, each in item.items()}
        if _is_a_model(item):
            vars(item).update(listed(vars(item)))
        return [*map(listed, item)] if isinstance(item, list | Iterator) else item

    return listed(value) if _uses(shape, "generator") else value


@functools.cache
def _uses(shape: Any, *sorts: str) -> bool:
    schema = repr(list_adapter(shape).core_schema)
    return any(f"'type': '{sort}'" in schema for sort in sorts)


def _is_a_model(value: Any) -> bool:
    return isinstance(value, BaseModel) or (is_dataclass(value) and hasattr(value, "__dict__"))


def _change(before: Any, after: Any, field: str = "") -> str | None:
    """The first thing that differs within a model. What the annotation leaves as JSON values is not compared."""
    pairs: Iterable[tuple[Any, Any, str]] = ()
    if _is_a_model(before) and _is_a_model(after):
        if type(before) is not type(after):
            return f"a {type(before).__name__} would become a {type(after).__name__}"
        names = type(before).model_fields if isinstance(before, BaseModel) else [it.name for it in fields(before)]
        pairs = [(getattr(before, it, None), getattr(after, it, None), f"{type(before).__name__}.{it}") for it in names]
    elif isinstance(before, list | tuple) and isinstance(after, list | tuple) and len(before) == len(after):
        pairs = zip(before, after, itertools.repeat(field))
    elif isinstance(before, dict) and isinstance(after, dict) and len(before) == len(after):
        pairs = zip(before.values(), after.values(), itertools.repeat(field))
    elif field and not _is_a_model(after) and before != after and _text(before) != _text(after):
        return f"{field} would change"
    return next(filter(None, itertools.starmap(_change, pairs)), None)


def _text(value: Any) -> str:
    return to_json(value, by_alias=True, serialize_unknown=True, bytes_mode="base64").decode()

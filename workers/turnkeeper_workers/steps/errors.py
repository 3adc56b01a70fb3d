"""The stored form of an exception, so that code which has caught one takes the same path when it starts again."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from turnkeeper.encoding import checked
from turnkeeper.errors import UnstorableValue


def dump(error: BaseException) -> dict[str, Any]:
    """Its classes, and those of its arguments and attributes that are JSON values.

    Of any other attribute it keeps the numbers, such as a response's `status_code`. Texts there may be credentials.
    """
    data: dict[str, Any] = {"classes": [*map(_name, type(error).__mro__[:-2])], "message": str(error)}
    if isinstance(error, ValidationError):
        return data | dump_validation(error)
    if isinstance(error, BaseExceptionGroup):
        return data | {"message": error.message, "exceptions": [*map(dump, error.exceptions)]}
    attributes = {name: value for name, value in vars(error).items() if _is_json(value)}
    others = {name: _numbers(value) for name, value in vars(error).items() if name not in attributes}
    args = [*error.args]
    if isinstance(error, OSError) and error.filename is not None:
        args = [error.errno, error.strerror, str(error.filename), None, error.filename2 and str(error.filename2)]
    data |= {"args": args if _is_json(args) else [str(error)], "attributes": attributes}
    return data | {"objects": {name: numbers for name, numbers in others.items() if numbers}}


def load(data: dict[str, Any]) -> BaseException:
    """Of the first of its classes that this process can make. Nothing is imported, and none of their code runs."""
    if "errors" in data:
        return load_validation(data)
    args = [data["message"], [*map(load, data["exceptions"])]] if "exceptions" in data else data["args"]
    known = {_name(each): each for each in _subclasses(BaseException)}
    for shape in (known[name] for name in data["classes"] if name in known):
        with suppress(TypeError):
            base: Any = next(each for each in shape.__mro__ if each.__module__ == "builtins")
            base.__init__(error := base.__new__(shape, *args), *args)
            vars(error).update(data.get("attributes", {}))
            vars(error).update({name: SimpleNamespace(**it) for name, it in data.get("objects", {}).items()})
            return error  # type: ignore[no-any-return]
    return Exception(data["message"])


def dump_validation(error: ValidationError) -> dict[str, Any]:
    return {"title": error.title, "errors": json.loads(error.json(include_context=False))}


def load_validation(data: dict[str, Any]) -> ValidationError:
    faults = [
        InitErrorDetails(type=PydanticCustomError(it["type"], it["msg"]), loc=tuple(it["loc"]), input=it["input"])
        for it in data["errors"]
    ]
    return ValidationError.from_exception_data(data["title"], faults)


def causes(error: BaseException) -> list[BaseException]:
    """The error, and all that led to it."""
    found = [error]
    for each in found:
        parts = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        earlier = (each.__cause__, each.__context__, *parts)
        found += [it for it in earlier if it is not None and not any(it is seen for seen in found)]
    return found


def _numbers(holder: object) -> dict[str, int]:
    found = getattr(holder, "__dict__", {}).items()
    return {name: int(value) for name, value in found if isinstance(value, int) and not name.startswith("_")}


def _name(shape: type) -> str:
    return f"{shape.__module__}:{shape.__qualname__}"


def _subclasses(shape: type) -> Iterator[type]:
    below: list[type] = type.__subclasses__(shape)
    for each in below:
        yield each
        yield from _subclasses(each)


def _is_json(value: Any) -> bool:
    try:
        return isinstance(value, dict | list | str | int | float | None) and bool(checked(value, "It") == value)
    except UnstorableValue:
        return False

"""Holds the arguments that a person has edited to the tool's JSON Schema, before the approval is used up."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, exceptions, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from turnkeeper.errors import InvalidInput
from turnkeeper.redaction import excerpt

_SHOWN = 3


def check(tool: str, args: Any, schema: dict[str, Any]) -> None:
    keywords = {"type": _type, "required": _required}
    lenient = validators.extend(Draft202012Validator, keywords)  # type: ignore[no-untyped-call]
    # An empty registry fetches no $ref. A schema that cannot be applied leaves the verdict to the tool.
    with suppress(Unresolvable, exceptions.SchemaError):
        Draft202012Validator.check_schema(schema)
        validator = lenient(schema, registry=Registry(), format_checker=FormatChecker(["date", "uuid"]))
        if errors := [exceptions.best_match([each]) for each in validator.iter_errors(args)][:_SHOWN]:
            places = (".".join(map(str, each.absolute_path)) for each in errors)
            faults = "; ".join(
                f"{at}: {excerpt(it.message)}".removeprefix(": ") for at, it in zip(places, errors, strict=True)
            )
            raise InvalidInput(f'The tool "{tool}" would refuse these arguments: {faults}. The request is still open.')


def _type(validator: Any, types: str | list[str], value: Any, within: dict[str, Any]) -> Any:
    """Tools take "5" for 5, as Pydantic does."""
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and "string" not in types and isinstance(meant := json.loads(value), int | float):
            value = meant
    return Draft202012Validator.VALIDATORS["type"](validator, types, value, within)


def _required(validator: Any, names: list[str], value: Any, within: dict[str, Any]) -> Any:
    """A strict schema requires even the parameters that have a default."""

    def has_a_default(part: Any) -> bool:
        return isinstance(part, dict) and ("default" in part or {"type": "null"} in part.get("anyOf", ()))

    needed = [name for name in names if not has_a_default(within.get("properties", {}).get(name))]
    return Draft202012Validator.VALIDATORS["required"](validator, needed, value, within)

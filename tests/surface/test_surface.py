"""What has been released keeps its name. docs/development.md says how to add to surface.txt."""

import dataclasses
import enum
import inspect
import os
import re
import typing
from pathlib import Path

import typer

import turnkeeper
import turnkeeper_ops
import turnkeeper_workers
from support.processes import ROOT
from turnkeeper.model import FURTHER_FIELDS
from turnkeeper_ops.cli import commands, spool_client

PINNED = Path(__file__).with_name("surface.txt")
PACKAGES = (turnkeeper, turnkeeper_workers, turnkeeper_ops)
# They have no underscore because other modules use them. The reference leaves them out, so they are private.
INTERNAL = {"model_config", "model_post_init", "of", "subjects", "adapter", "limits_for"}


def with_default(name, default):
    return f"{name}={default!r}" if isinstance(default, str | int | float | tuple | None) else f"{name}=..."


def parameters(function):
    """Without types, whose names are private. `**options` gives each of its keys."""
    found, keywords = [], []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.VAR_KEYWORD and each.annotation.startswith("Unpack"):
            [options] = typing.get_args(eval(each.annotation, function.__globals__))
            keywords += [f"{name}=..." for name in options.__annotations__]
        elif each.name != "self":
            shown = each.name if each.default is each.empty else with_default(each.name, each.default)
            (keywords if each.kind is each.KEYWORD_ONLY else found).append(shown)
    return found + ["*"] * bool(keywords) + keywords


def of_a_function(name, function):
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return f"{'async ' * is_async}def {name}", parameters(function)


def of_a_class(name, cls):
    yield f"class {name}", [base.__name__ for base in cls.__mro__[1:] if is_public(base)]
    members = {key: value for key, value in vars(cls).items() if key[0] != "_" and key not in INTERNAL}
    if issubclass(cls, enum.Enum):
        yield f"values {name}", [f"{each.name}={each.value!r}" for each in cls]
    elif cls is turnkeeper.Settings:
        yield f"fields {name}", [with_default(key, field.default) for key, field in cls.model_fields.items()]
    elif fields := [key for key in inspect.get_annotations(cls) if key[0] != "_"]:
        yield f"fields {name}", parameters(cls) if dataclasses.is_dataclass(cls) else fields
    elif inspect.isfunction(cls.__init__) and not issubclass(cls, (Exception, turnkeeper.RunInfo)):
        yield of_a_function(f"{name}.__init__", cls.__init__)
    for key, value in members.items():
        if isinstance(value, property):
            yield f"property {name}.{key}", []
        elif inspect.isroutine(value):
            yield of_a_function(f"{name}.{key}", getattr(cls, key))


def is_public(base):
    is_exported = any(getattr(package, base.__name__, None) is base for package in PACKAGES)
    return is_exported or (base.__module__ == "builtins" and base not in (object, BaseException))


def exports():
    for package in PACKAGES:
        for key in package.__all__:
            name, value = f"{package.__name__}.{key}", getattr(package, key)
            if inspect.isclass(value):
                yield from of_a_class(name, value)
            else:
                yield of_a_function(name, value) if callable(value) else (f"constant {name}", [])


def requests():
    return ((f"request {kind}", fields) for kind, fields in FURTHER_FIELDS.items())


def command_lines():
    for label, app in (("command", commands.app), ("inner command", spool_client.app)):
        for name, command in typer.main.get_command(app).commands.items():
            words = []
            for each in command.params:
                is_argument = each.param_type_name == "argument"
                words += [each.metavar or each.name.upper()] if is_argument else [*each.opts, *each.secondary_opts]
            yield f"{label} {name}", words


def routes(schema):
    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            yield f"{method.upper()} {path} {route['operationId']}", [it["name"] for it in route.get("parameters", ())]
    for name, shape in schema["components"]["schemas"].items():
        yield f"schema {name}", shape.get("enum") or list(shape["properties"])


def pieces(text):
    lines = (line.partition(": ") for line in text.splitlines())
    return {f"{name}: {part}".strip(": ") for name, _, parts in lines for part in ("", *parts.split(", "))}


def test_the_public_surface_only_grows(embedded_settings):
    schema = turnkeeper_ops.create_web_app(embedded_settings).openapi()
    entries = [*exports(), *requests(), *command_lines(), *routes(schema)]
    now = "".join(sorted(f"{name}: {', '.join(parts)}".removesuffix(": ") + "\n" for name, parts in entries))

    lost = sorted(pieces(PINNED.read_text()) - pieces(now))
    assert not lost, "Users depend on these. Put them back:\n" + "\n".join(lost)
    if os.environ.get("PIN"):
        PINNED.write_text(now)
    assert now == PINNED.read_text(), "If this is to be public for good: PIN=1 ops/test tests/surface"


def test_the_reference_names_every_export_member_command_and_flag():
    named = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`(.+?)`", (ROOT / "docs/reference.md").read_text()))))
    wanted = {name.rpartition(".")[2] for name, _ in exports()} - {"__init__"}
    for name, words in command_lines():
        wanted |= {name.split()[-1], *(word for word in words if word.startswith("-"))}

    assert wanted - named == set()


def test_the_reference_lists_exactly_the_fields_that_each_kind_of_request_shows():
    table = (ROOT / "docs/reference.md").read_text().partition("| further fields |")[2].partition("\n\n")[0]
    rows = [[re.findall(r"`(\w+)`", cell) for cell in line.split("|")[1:4]] for line in table.splitlines()[2:]]

    documented = {kind: set(fields) for kinds, _, fields in rows for kind in kinds if fields}
    assert documented == {kind: set(fields) for kind, fields in FURTHER_FIELDS.items()}

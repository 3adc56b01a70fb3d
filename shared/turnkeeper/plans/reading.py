"""Reads a plan, and says on which line each fault is."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from turnkeeper.encoding import checked, dumps
from turnkeeper.errors import InvalidInput
from turnkeeper.plans import addresses, rules, schema
from turnkeeper.plans.outline import MAX_BYTES, Outline
from turnkeeper.plans.rules import Fault, Place
from turnkeeper.plans.schema import Plan
from turnkeeper.redaction import redact

PlanSource = str | os.PathLike[str] | Mapping[str, Any]
"""A file's path, or its content as a dict."""

SUFFIXES = (".yaml", ".yml", ".json")
_SHOWN_FAULTS = 10
_PARTS: dict[str | int, type[schema.Part]] = {
    "repos": schema.Repo,
    "agents": schema.Agent,
    "jobs": schema.Job,
    "budget": schema.Budget,
    "stages": schema.Stage,
    "accept": schema.Check,
    "repair": schema.Repair,
    "cache": schema.Cache,
    **dict.fromkeys(["inputs", "artifact"], schema.File),
}
_WANTED = {
    "model_type": "a mapping",
    "dict_type": "a mapping",
    "list_type": "a list",
    "string_type": "a text. Quote one that starts with a brace",
}


@dataclass
class PlanFile:
    plan: Plan
    folder: Path
    """What its relative paths start from."""
    where: Callable[[Place], str]

    def refuse(self, faults: Iterable[Fault]) -> None:
        _refuse(self.where, faults)


def is_plan(source: str) -> bool:
    """A Pydantic AI agent spec has the same suffixes, and none of a plan's keys."""
    if not (source.lower().endswith(SUFFIXES) and Path(source).is_file()):
        return False
    content = _content(Path(source))
    try:
        data = Outline(content, source).data
    except InvalidInput:
        return bool(re.search(rb"(jobs|repos)\W*:", content))
    return isinstance(data, dict) and bool(data.keys() & {"version", "jobs", "repos"})


def read(source: PlanSource, *, attached: bool = False) -> PlanFile:
    """A plan that is `attached` to a driver may leave out its repository."""
    if isinstance(source, Mapping):
        return parse(dumps(checked(source, "The plan")), Path.cwd(), attached=attached)
    path = Path(source)
    return parse(_content(path), path.absolute().parent, str(path), attached=attached)


def parse(content: bytes | str, folder: Path, file: str | None = None, *, attached: bool = False) -> PlanFile:
    outline = Outline(content, file or "The plan")
    if not isinstance(outline.data, dict):
        raise InvalidInput(f"{outline.where(())}: a plan is a mapping, with `version: 1`, `repos` and `jobs`.")
    name = re.sub(r"^\W+|[^\w .-]", "", Path(file or "").stem)[:80] or "plan"
    given = {key: value for key, value in outline.data.items() if not key.startswith("x-")}
    try:
        plan = Plan.model_validate({"name": name} | _without_blanks(given))
    except ValidationError as error:
        _refuse(outline.where, map(_fault, error.errors()))
        raise
    faults = []
    for name, repo in plan.repos.items():
        try:
            repo.url = addresses.resolve(repo.url, folder)
            repo.checkpoints = repo.checkpoints and addresses.resolve(repo.checkpoints, folder)
        except InvalidInput as error:
            faults.append(Fault(("repos", name), str(error)))
    _refuse(outline.where, faults if attached and not plan.repos else [*faults, *rules.faults(plan)])
    return PlanFile(plan, folder, outline.where)


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None


def _without_blanks(data: Any, key: str = "") -> Any:
    """`needs:` with nothing after it means the default. An empty job or repository is still a fault."""
    if isinstance(data, list):
        return [_without_blanks(item) for item in data]
    if not isinstance(data, dict):
        return data
    named = key in ("jobs", "repos", "agents", "env")
    return {
        name: _without_blanks(item, "" if named else name) for name, item in data.items() if named or item is not None
    }


def _refuse(where: Callable[[Place], str], faults: Iterable[Fault]) -> None:
    if lines := list(dict.fromkeys(f"{where(place)}: {cause}" for place, cause in faults)):
        more = [f"... and {len(lines) - _SHOWN_FAULTS} more."] * (len(lines) > _SHOWN_FAULTS)
        raise InvalidInput(redact("\n".join(lines[:_SHOWN_FAULTS] + more))) from None


def _fault(error: ErrorDetails) -> Fault:
    place = tuple(step for step in error["loc"] if step != "[key]")
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
    if error["type"] == "extra_forbidden":
        owner = next((_PARTS[step] for step in reversed(place[:-1]) if step in _PARTS), Plan)
        keys = [field.alias or name for name, field in owner.model_fields.items()]
        return Fault(place, f'{path}: there is no key "{place[-1]}". {rules.suggestion(str(place[-1]), keys)}')
    if place == ("version",):
        return Fault(place, "this Turnkeeper reads plans that say `version: 1`.")
    if error["type"] == "missing":
        return Fault(place, f"{path} is missing.")
    cause = f"this must be {_WANTED[error['type']]}" if error["type"] in _WANTED else error["msg"]
    return Fault(place, f"{path}: {cause.removeprefix('Value error, ').rstrip('.')}.")

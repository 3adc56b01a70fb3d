"""Reads a plan, and says on which line each fault is."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from turnkeeper.encoding import checked, dumps
from turnkeeper.errors import InvalidInput
from turnkeeper.plans import addresses, forges, items, mistakes, rules, schema, tickets
from turnkeeper.plans.fields import composed
from turnkeeper.plans.items import Item
from turnkeeper.plans.orders import PlanOrder, check_input
from turnkeeper.plans.outline import MAX_BYTES, Outline
from turnkeeper.plans.rules import Fault, Place
from turnkeeper.plans.schema import Plan
from turnkeeper.redaction import redact

PlanSource = str | os.PathLike[str] | Mapping[str, Any]
"""A file's path, or its content as a dict."""

SUFFIXES = (".yaml", ".yml", ".json")
_SHOWN_FAULTS = 10
_NOT_FROM_HERE = "a plan that is sent as text has no folder. Put this in the text, or register the plan with a worker."
_PARTS: dict[str | int, type[schema.Part]] = {
    "repos": schema.Repo,
    "agents": schema.Agent,
    "jobs": schema.Job,
    "budget": schema.Budget,
    "stages": schema.Stage,
    "accept": schema.Check,
    "repair": schema.Repair,
    "cache": schema.Cache,
    "each": schema.Each,
    "forge": schema.Forge,
    "committer": schema.Committer,
    "pull_request": schema.PullRequest,
    **dict.fromkeys(["inputs", "artifact"], schema.File),
}
_WANTED = {
    "model_type": "a mapping",
    "dict_type": "a mapping",
    "list_type": "a list",
    "string_type": "a text. Quote one that starts with a brace",
}


class Enclosed(BaseModel):
    """What comes with a plan from elsewhere, for which no file is read and no command is run here."""

    prompts: dict[str, str] = {}
    items: dict[str, list[Item]] = {}


@dataclass
class PlanFile:
    plan: Plan
    folder: Path
    """What its relative paths start from."""
    where: Callable[[Place], str]
    path: str | None = None
    cuts: list[Fault] = field(default_factory=list)
    prompts: dict[str, str] = field(default_factory=dict)
    """The text of each `prompt_file`."""
    enclosed: Enclosed | None = None

    def refuse(self, faults: Iterable[Fault]) -> None:
        _refuse(self.where, faults)

    def warnings(self, input: str | None, *more: Fault) -> list[str]:
        return _lines(self.where, [*self.cuts, *mistakes.likely(self.plan, input), *more])

    def order(self, input: str, environment: Mapping[str, str] = os.environ) -> PlanOrder:
        """The plan with its items as they are now."""
        check_input(input)
        listed = self.items({**environment, "TURNKEEPER_INPUT": input})
        return PlanOrder(plan=self.plan, folder=str(self.folder), file=self.path, input=input, items=listed)

    def items(self, environment: Mapping[str, str] | None) -> dict[str, list[Item]]:
        """With no environment, no command is run, and its items are left out."""
        found = {}
        for name, job in self.plan.jobs.items():
            if job.each and (environment is not None or not job.each.run):
                try:
                    if self.enclosed is None or job.each.items is not None:
                        found[name] = items.listed(job.each, self.folder, {**(environment or {}), **self.plan.env})
                    elif name in self.enclosed.items:
                        found[name] = self.enclosed.items[name]
                    else:
                        raise InvalidInput(_NOT_FROM_HERE)
                    items.check(found[name])
                except InvalidInput as error:
                    self.refuse([Fault(("jobs", name, "each"), str(error))])
        self.refuse(tickets.faults(self.plan, found))
        checked(found, "The plan's items")
        return found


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


def parse(
    content: bytes | str,
    folder: Path,
    file: str | None = None,
    *,
    attached: bool = False,
    enclosed: Enclosed | None = None,
) -> PlanFile:
    outline = Outline(content, file or "The plan")
    if not isinstance(outline.data, dict):
        raise InvalidInput(f"{outline.where(())}: a plan is a mapping, with `version: 1`, `repos` and `jobs`.")
    name = re.sub(r"^\W+|[^\w .-]", "", composed(Path(file or "").stem))[:80] or "plan"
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
            repo.forge = forges.of_a_repo(plan, name)
        except InvalidInput as error:
            faults.append(Fault(("repos", name), str(error)))
    _refuse(outline.where, faults if attached and not plan.repos else [*faults, *rules.faults(plan)])
    path = str(folder / Path(file).name) if file and not enclosed else None
    read = PlanFile(plan, folder, outline.where, path, outline.cuts, enclosed=enclosed)
    read.refuse(_read_prompts(read))
    return read


def _read_prompts(file: PlanFile) -> Iterator[Fault]:
    for name, job in file.plan.jobs.items():
        parts: dict[Place, schema.Stage | schema.Repair | None] = {("repair",): job.repair}
        for number, stage in enumerate(job.stages):
            parts |= {("stages", number): stage, ("stages", number, "repair"): stage.repair}
        for place, part in parts.items():
            if part and (path := part.prompt_file):
                try:
                    if part.prompt:
                        raise InvalidInput("give a `prompt` or a `prompt_file`, and not both.")
                    part.prompt = file.prompts[path] = file.prompts.get(path) or _prompt(file, path)
                except InvalidInput as error:
                    yield Fault(("jobs", name, *place, "prompt_file"), str(error))


def _prompt(file: PlanFile, path: str) -> str:
    if file.enclosed and path not in file.enclosed.prompts:
        raise InvalidInput(_NOT_FROM_HERE)
    text = file.enclosed.prompts[path] if file.enclosed else items.read_text(file.folder / path)
    if not text.strip():
        raise InvalidInput(f"{path} is empty. Write the prompt in it.")
    return text


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None


def _without_blanks(data: Any, key: str = "") -> Any:
    """`needs:` with nothing after it means the default. An empty job or repository is still a fault."""
    if isinstance(data, list) and key not in ("each", "items"):
        return [_without_blanks(item) for item in data]
    if not isinstance(data, dict):
        return data
    named = key in ("jobs", "repos", "agents", "env")
    return {
        name: _without_blanks(item, "" if named else name) for name, item in data.items() if named or item is not None
    }


def _refuse(where: Callable[[Place], str], faults: Iterable[Fault]) -> None:
    if lines := _lines(where, faults):
        raise InvalidInput("\n".join(lines)) from None


def _lines(where: Callable[[Place], str], faults: Iterable[Fault]) -> list[str]:
    lines = list(dict.fromkeys(f"{where(place)}: {cause}" for place, cause in faults))
    more = [f"... and {len(lines) - _SHOWN_FAULTS} more."] * (len(lines) > _SHOWN_FAULTS)
    return [*map(redact, lines[:_SHOWN_FAULTS]), *more]


def _fault(error: ErrorDetails) -> Fault:
    place = tuple(step for step in error["loc"] if step != "[key]")
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
    if error["type"] == "extra_forbidden":
        owner = next((_PARTS[step] for step in reversed(place[:-1]) if step in _PARTS), Plan)
        owner = schema.SetupCache if (owner, place[0]) == (schema.Cache, "repos") else owner
        keys = [each.alias or name for name, each in owner.model_fields.items()]
        return Fault(place, f'{path}: there is no key "{place[-1]}". {rules.suggestion(str(place[-1]), keys)}')
    if place == ("version",):
        return Fault(place, "this Turnkeeper reads plans that say `version: 1`.")
    if error["type"] == "missing":
        return Fault(place, f"{path} is missing.")
    if place[-1:] == ("prompt",) and isinstance(error["input"], dict) and "file" in error["input"]:
        return Fault(place, f"{path}: a prompt is a text. For a file, write `prompt_file: PATH`.")
    cause = f"this must be {_WANTED[error['type']]}" if error["type"] in _WANTED else error["msg"]
    return Fault(place, f"{path}: {cause.removeprefix('Value error, ').rstrip('.')}.")

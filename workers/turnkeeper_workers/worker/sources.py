"""Loads agents and plans from the SOURCE of a command."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType

from celery import Celery

from turnkeeper.errors import InvalidInput, TurnkeeperError
from turnkeeper.plans import reading
from turnkeeper.redaction import redact
from turnkeeper_workers.kinds import registry
from turnkeeper_workers.kinds.config import AgentConfig, by_name
from turnkeeper_workers.worker.app import services


@dataclass
class Loaded:
    agents: dict[str, AgentConfig] = field(default_factory=dict)
    apps: list[Celery] = field(default_factory=list)
    """The apps that the sources made with `create_app` or `install`."""
    neighbours: dict[str, AgentConfig] = field(default_factory=dict)
    """All agents of the sources' modules, which the named ones may start as children."""
    plans: list[reading.PlanFile] = field(default_factory=list)

    def with_neighbours(self) -> Loaded:
        return Loaded(self.neighbours | self.agents, self.apps, {}, self.plans)


def load(sources: Iterable[str]) -> Loaded:
    """A source is `file.py[:name]`, `package.module[:name]`, a Pydantic AI agent spec, or a plan."""
    found: list[AgentConfig] = []
    apps: list[Celery] = []
    plans: list[reading.PlanFile] = []
    neighbours: dict[str, AgentConfig] = {}
    for source in sources:
        if reading.is_plan(source):
            plans.append(reading.read(source))
            continue
        if source.lower().endswith(reading.SUFFIXES):
            from turnkeeper_workers.kinds.pydantic_ai.specs import from_spec

            found.append(AgentConfig(from_spec(Path(source))))
            continue
        where, name = (source, "") if source.endswith(".py") else source.partition(":")[::2]
        names = vars(import_source(where))
        own_apps = [value for value in names.values() if isinstance(value, Celery) and value in services]
        agents = _agents_in(names.values(), own_apps)
        neighbours |= agents
        found += _pick(source, name, names.get(name), agents) if name else agents.values()
        apps += [app for app in own_apps if not name or names.get(name) is app]
        if not (name or agents or own_apps):
            raise InvalidInput(
                f'{source} has no named agent and no @workflow. Name one, as in Agent(..., name="auditor"), '
                f"or give its variable: {source}:graph"
            )
    return Loaded(by_name(found), apps, neighbours, plans)


def import_source(where: str) -> ModuleType:
    _set_up_django()
    try:
        return _import_file(Path(where)) if where.endswith(".py") else _import_module(where)
    except TurnkeeperError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{where}.".startswith(f"{error.name}."):
            raise InvalidInput(
                f"There is no module {where}. SOURCE is file.py[:name], package.module[:name] or spec.yaml."
            ) from None
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
        raise InvalidInput(redact(f"Cannot load {where}. {place}{type(error).__name__}: {error}")) from None


@cache
def _set_up_django() -> None:
    """Models can be imported only afterwards."""
    if module := os.environ.get("DJANGO_SETTINGS_MODULE"):
        try:
            _import_module("django").setup()
        except Exception as error:
            cause = f"Django cannot be set up with DJANGO_SETTINGS_MODULE={module}. {type(error).__name__}: {error}"
            raise InvalidInput(redact(f"{cause}\nStart in the folder that has manage.py, or unset that.")) from None


def _import_module(name: str) -> ModuleType:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InvalidInput(f"There is no file {path}.")
    path = path.resolve()
    name = path.stem
    while (module := sys.modules.get(name)) is not None:
        if getattr(module, "__file__", None) == str(path):
            return module
        name += "_"
    sys.path.insert(0, str(path.parent))  # As for a script: it can import the files beside it.
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _agents_in(values: Iterable[object], apps: list[Celery]) -> dict[str, AgentConfig]:
    """An app's own list of agents is the last word; otherwise every named agent counts."""
    if apps:
        return by_name(config for app in apps for config in services[app].agents.values())
    return by_name(each for each in values if isinstance(each, AgentConfig) or _name_of(each))


def _name_of(value: object) -> str | None:
    return adapter.name_of(value) if (adapter := registry.find(value)) else None


def _pick(source: str, name: str, value: object, agents: dict[str, AgentConfig]) -> list[AgentConfig]:
    """`name` is an agent's name or a variable's."""
    if isinstance(value, Celery) and value in services:
        return list(services[value].agents.values())
    if configs := [config for key, config in agents.items() if key == name or value in (config, config.agent)]:
        return configs[:1]
    if registry.find(value):
        return [AgentConfig(value, name=_name_of(value) or name)]
    raise InvalidInput(f'{source}: there is no agent "{name}". It has: {", ".join(agents) or "none"}.')

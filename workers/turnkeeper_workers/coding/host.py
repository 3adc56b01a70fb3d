"""A worker's host: its home, and the repositories that its operator allows."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from turnkeeper import queues, spool
from turnkeeper.plans import addresses
from turnkeeper.settings import Settings, host_id
from turnkeeper.spool import Spool

_OF_THE_WORKER = ("TURNKEEPER_", "PG", "CELERY_BROKER", "CELERY_RESULT", "REDISCLI_")
_OF_ONE_REPOSITORY = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_QUARANTINE_PATH",
)


@dataclass(frozen=True)
class Host:
    settings: Settings
    repos: Collection[str] = ()
    agents: Collection[str] = ()
    """The names of the worker's registered agents."""

    @cached_property
    def id(self) -> str:
        return host_id(self.settings)

    @cached_property
    def home(self) -> Path:
        return self.settings.home.resolve()

    @property
    def spools(self) -> Path:
        return self.home / "spools"

    @property
    def workspaces(self) -> Path:
        return self.home / "workspaces"

    @property
    def setups(self) -> Path:
        return self.home / "setups"

    def spool(self, run_id: str) -> Spool:
        return Spool(self.spools / run_id)

    def spools_in(self, folder: Path) -> list[Spool]:
        """Those of the commands that work in this folder."""
        orders = {path: spool.take(path, math.inf) for path in self.spools.glob("*/order.json")}
        return [Spool(path.parent) for path, it in orders.items() if it and Path(it["folder"]).is_relative_to(folder)]

    @property
    def queues(self) -> list[str]:
        """A stage's registered agent has to run where the workspace is, so it has a queue there too."""
        shared = [addresses.queue(repo) for repo in self.repos]
        pinned = [*shared, *map(queues.of_agent, self.agents)] if shared else []
        return [*shared, *(queues.on_host(queue, self.id) for queue in pinned)]

    def token(self, variables: Iterable[str]) -> str | None:
        """A forge's, from the first of these that is set."""
        return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)

    def environment(self, withheld: Collection[str] = ()) -> dict[str, str]:
        """The worker's variables, without those that would lead a command to its database, its Redis or its git.

        Nor does any hold the token that is in one of `withheld`.
        """
        given = (self.settings.database_url, self.settings.redis_url, self.settings.broker_url)
        urls = [url.get_secret_value() for url in given if url]
        passwords = {form for url in urls if (word := urlsplit(url).password) for form in (word, unquote(word))}
        marks = [*urls, *(f":{word}@" for word in passwords), *filter(None, (self.token([it]) for it in withheld))]

        def is_withheld(name: str, value: str) -> bool:
            if name.startswith(_OF_THE_WORKER) or name in _OF_ONE_REPOSITORY:
                return True
            return (value in passwords and name not in ("USER", "LOGNAME")) or any(mark in value for mark in marks)

        return {name: value for name, value in os.environ.items() if not is_withheld(name, value)}

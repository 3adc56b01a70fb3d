"""The agents, workflows, plans and repositories of one worker, and their queues."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from turnkeeper import kinds, queues
from turnkeeper.errors import InvalidInput
from turnkeeper.plans import addresses
from turnkeeper.plans.reading import PlanFile
from turnkeeper.settings import Settings
from turnkeeper_workers.coding.command.kind import Commands
from turnkeeper_workers.coding.host import Host
from turnkeeper_workers.coding.job.kind import Jobs
from turnkeeper_workers.coding.plan.kind import ByName, Plans
from turnkeeper_workers.engine.turn import Runner
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.runner import UserCode


@dataclass
class Catalog:
    settings: Settings
    agents: Mapping[str, AgentConfig]
    plans: Sequence[PlanFile] = ()
    """Those that can be started by name. Their repositories are allowed."""
    repos: Iterable[str | os.PathLike[str]] = ()
    hooks: Mapping[str, str] = field(default_factory=dict)
    """For plans and jobs. An agent's are in its config."""

    def __post_init__(self) -> None:
        names = [*self.agents, *(file.plan.name for file in self.plans)]
        if twins := {name for name in names if names.count(name) > 1}:
            raise InvalidInput(f'Two plans or agents are named "{min(twins)}". Rename one.')
        urls = [addresses.resolve(os.fspath(each), Path.cwd()) for each in self.repos]
        urls += [repo.url for file in self.plans for repo in file.plan.repos.values()]
        for url in urls:
            if addresses.is_path(url) and not Path(url).is_dir():
                raise InvalidInput(f"There is no repository at {url}, so this worker cannot run plans for it.")
        self.host = Host(self.settings, tuple(dict.fromkeys(urls)), tuple(self.agents))

    @property
    def names(self) -> list[str]:
        return [*self.agents, *(file.plan.name for file in self.plans)]

    @cached_property
    def queues(self) -> list[str]:
        return [*map(queues.of_agent, self.names), *self.host.queues]

    def subjects(self, queue: str) -> list[str]:
        return config.subjects if (config := self.agents.get(queues.agent_of(queue) or "")) else []

    def hooks_by_queue(self, served: Iterable[str]) -> dict[str, Mapping[str, str]]:
        configs = {
            queue: self.agents.get(queues.agent_of(queue) or "") for queue in served if not queues.host_of(queue)
        }
        return {queue: config.hooks if config else self.hooks for queue, config in configs.items()}

    def runners(self, user_code: UserCode) -> dict[str, Runner]:
        """By kind."""
        by_name = ByName({file.plan.name: file for file in self.plans}, user_code, self.host)
        return {
            kinds.AGENT.name: by_name,
            kinds.WORKFLOW.name: by_name,
            kinds.COMMAND.name: Commands(self.host),
            kinds.JOB.name: Jobs(self.host),
            kinds.PLAN.name: Plans(self.host),
        }

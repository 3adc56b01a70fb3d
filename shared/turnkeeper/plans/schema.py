"""The plan file. The docstrings of the fields are what editors show."""

from __future__ import annotations

import graphlib
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, model_validator

from turnkeeper import times
from turnkeeper.plans import fields as f

MAX_JOBS = 5000
Preset = Literal["claude-code", "codex", "opencode"]
Kind = Literal["agent", "run", "review", "approval", "merge", "push", "pull_request", "until"]

_PROCESS = {"timeout", "stall", "env", "network", "repair", "token"}
_MODEL = {"prompt", "prompt_file", "model", "effort"}
_ALLOWED: dict[Kind, set[str]] = {
    "agent": {"verdict", "check", "inputs", *_MODEL, *_PROCESS},
    "review": {"rework", "since", *_MODEL, *_PROCESS},
    "approval": {"timeout", "repair"},
    "merge": _PROCESS,
    "push": {"repair"},
    "pull_request": {"repair"},
    "until": {"every", "inputs", *_PROCESS},
    "run": {"verdict", "check", "inputs", "artifact", "cache", *_PROCESS},
}


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def _short_for(field: str, shape: type[Part]) -> BeforeValidator:
    return BeforeValidator(lambda value: {field: value} if isinstance(value, str) else value, str | shape)


def _switch(shape: type[Part]) -> BeforeValidator:
    """`true` asks for the defaults."""
    words: dict[str, Any] = {"true": {}, "yes": {}, "false": None, "no": None}
    return BeforeValidator(lambda value: words.get(str(value).lower(), value), bool | shape)


class Forge(Part):
    kind: Literal["github", "gitea"]
    api: f.ApiUrl | None = None
    """By default, where such a server has it on the repository's host."""
    repo: f.OwnerAndName | None = None
    """By default, the end of the repository's URL."""
    token_env: f.TokenVariable | None = None
    """The worker's variable that holds the token."""

    @property
    def variables(self) -> list[str]:
        """Where the token is looked for, in order. The last is the one that a command gets it in."""
        if self.token_env:
            return list(dict.fromkeys([self.token_env, self.token_env.removeprefix("TURNKEEPER_")]))
        usual = f"{self.kind.upper()}_TOKEN"
        return [f"TURNKEEPER_{usual}", *["GH_TOKEN"] * (self.kind == "github"), usual]


class SetupCache(Part):
    inputs: f.InsidePaths = []
    """The tracked files that set-up depends on. By default, all."""


class Committer(Part):
    name: f.Identity
    email: f.Identity

    @property
    def variables(self) -> dict[str, str]:
        return {f"GIT_{role}_{field.upper()}": value for role in ("AUTHOR", "COMMITTER") for field, value in self}


class Repo(Part):
    url: f.Text
    """A path, relative to this file, or a git URL."""
    into: f.Branch | None = None
    """The branch that jobs start from and merge into. By default, the repository's HEAD."""
    test: f.Command | None = None
    """Runs on the combined tree before every merge."""
    setup: f.Commands = []
    """Commands that run in each new workspace."""
    copy_in: f.InsidePaths = Field(default=[], alias="copy")
    """Ignored files, such as .env, to copy into each workspace. They are never committed."""
    checkpoints: f.Text | None = None
    """Another remote for the refs under refs/turnkeeper/."""
    cache: Annotated[SetupCache | None, _switch(SetupCache)] = None
    """Copy what `setup` made for an earlier job on the host, in place of running it."""
    forge: Annotated[Forge | None, _short_for("kind", Forge)] = None
    """Where pull requests are opened: github or gitea. Not needed for github.com."""

    @property
    def checkpoints_url(self) -> str:
        return self.checkpoints or self.url


class Agent(Part):
    preset: Preset | None = None
    command: f.Command | None = None
    """Runs in the workspace, with the prompt on standard input. With a preset, it replaces the program's name."""
    args: list[str] = []
    """Further arguments for a preset."""
    model: f.Word | None = None
    effort: f.Word | None = None
    env: dict[f.Variable, f.Value] = {}
    max_parallel: f.Positive | None = None
    """Processes of this agent at once, across the fleet."""
    hours: f.Hours | None = None
    """When it may start, such as "22:00-06:00 Europe/Berlin"."""

    @model_validator(mode="after")
    def _is_runnable(self) -> Self:
        if not (self.preset or self.command):
            raise ValueError("an agent needs a `preset` or a `command`")
        if self.args and not self.preset:
            raise ValueError("`args` is for a preset. Put the arguments in `command`")
        return self


class Repair(Part):
    agent: f.AgentNames | None = None
    """By default the stage's own agent, or else the last one before it."""
    prompt: f.Text | None = None
    """The failure's output is added to it."""
    prompt_file: f.AnyPath | None = None
    model: f.Word | None = None
    effort: f.Word | None = None
    attempts: f.Count = 1


class File(Part):
    path: f.AnyPath
    sha256: f.Sha256 | None = None

    @property
    def is_outside(self) -> bool:
        return self.path.startswith(("/", "~")) or ".." in self.path.split("/")

    @property
    def sibling(self) -> str:
        """The name of the repository that it is in, if that is one of the plan's others."""
        parts = self.path.split("/", 2)
        return parts[1] if len(parts) == 3 and parts[0] == ".." else ""


class Cache(Part):
    env: Annotated[list[f.Word], f.one_or_more(str)] = []
    """The worker's variables that the result depends on."""


class PullRequest(Part):
    title: f.Text | None = None
    """By default the ticket's title, or the input's first line, or the job's name."""
    body: f.Text | None = None
    """It comes before the evidence."""
    draft: bool = False


class Each(Part):
    items: list[Any] | None = None
    files: f.AnyPath | None = None
    """A pattern, relative to this file."""
    run: f.Command | None = None
    """Prints a JSON list. It runs in this file's folder, where the plan is started."""
    key: f.Word | None = None
    """The field that tells items apart. By default the first of key, id and number that an item has."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.items, self.files, self.run)) != 1:
            raise ValueError("`each` is a list, or has one of `items`, `files` and `run`")
        return self


_OR_A_LIST = BeforeValidator(lambda value: {"items": value} if isinstance(value, list) else value, list[Any] | Each)
AFile = Annotated[File, _short_for("path", File)]


class Stage(Part):
    name: f.StageName = ""
    agent: f.AgentNames | None = None
    """An agent, or several in order of preference."""
    run: f.Command | None = None
    """A shell string or a list of arguments. It reads the input from $TURNKEEPER_INPUT."""
    review: f.AgentNames | None = None
    """A reviewer, or several in order of preference."""
    approval: f.Text | None = None
    """A question for a person."""
    merge: bool = False
    push: bool = False
    """Pushes the job's commits to its `branch`."""
    pull_request: Annotated[PullRequest | None, _switch(PullRequest)] = None
    """Pushes them, and opens a pull request or updates the one that is open."""
    until: f.Command | None = None
    """A command that is tried until it succeeds. The job holds no slot meanwhile."""

    prompt: f.Text | None = None
    """{input} stands for the run's input, and {item} or {item.FIELD} for a ticket."""
    prompt_file: f.AnyPath | None = None
    """A file with the prompt, relative to this one."""
    model: f.Word | None = None
    effort: f.Word | None = None
    verdict: Literal["exit", "commits", "check", "reported"] = "exit"
    check: f.Command | None = None
    """Gives the verdict, once the agent has passed."""
    rework: f.Count = 3
    """How often a review's findings are sent back."""
    since: f.Word | None = None
    """Review the changes since this commit or tag, in place of the job's own."""
    repair: Annotated[Repair | None, _switch(Repair)] = None

    inputs: Annotated[list[AFile], f.one_or_more(str | File)] = []
    """Files that must stay as they were at the start, or have the hash that is given."""
    artifact: AFile | None = None
    """A file whose SHA-256 is recorded, and compared if one is given."""
    cache: Annotated[Cache | None, _switch(Cache)] = None
    """Skip the command if it has passed on the same tree, inputs and environment."""

    timeout: f.Seconds | None = None
    """For a process, two hours by default. For `until`, it is of the whole wait, and a day by default."""
    every: f.Seconds | None = None
    """Between the tries of `until`. By default it grows from 2 seconds to 5 minutes."""
    stall: f.Seconds | None = None
    """End a process that prints nothing for this long."""
    env: dict[f.Variable, f.Value] = {}
    network: bool = True
    token: bool = False
    """Give it the forge's token, which otherwise only `until` and `setup` get."""

    @property
    def kind(self) -> Kind:
        return next((kind for kind in _ALLOWED if getattr(self, kind)), "run")

    @property
    def pushes(self) -> bool:
        return bool(self.push or self.pull_request)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if not (self.artifact or getattr(self, self.kind)):
            raise ValueError("a stage needs one of agent, run, review, approval, merge, push, pull_request and until")
        given = self.model_dump(exclude_defaults=True).keys() - {"name", "repo", self.kind}
        if extra := given - _ALLOWED[self.kind]:
            raise ValueError(f"`{min(extra)}` does not go with `{self.kind}`. Remove it, or make it a stage of its own")
        if self.verdict == "check" and not self.check:
            raise ValueError("`verdict: check` needs a `check` command")
        if self.verdict in ("commits", "reported") and not (self.agent or self.run):
            raise ValueError(
                f"`verdict: {self.verdict}` judges a command, and this stage has only an artifact. "
                "Add `run`, or remove `verdict`"
            )
        if self.artifact and self.artifact.is_outside:
            raise ValueError("an artifact is a file in the workspace. Give a path relative to its top")
        if self.artifact and re.search(r"[^/]\*\*|\*\*[^/]", self.artifact.path):
            raise ValueError("in an artifact's path, ** stands alone between slashes")
        if self.cache and (self.artifact or self.check or self.verdict == "commits"):
            raise ValueError(
                "a cached command is skipped, so it can have no artifact, check or commits. Remove `cache`"
            )
        if self.inputs and not (self.check or self.kind in ("run", "until")):
            raise ValueError("`inputs` are those of a `run`, an `until` or a `check` command")
        self.name = self.name or self.kind
        return self


class Check(Stage):
    repo: f.Name | None = None
    """Where it runs, if the plan has several."""

    @model_validator(mode="after")
    def _changes_nothing(self) -> Self:
        if self.kind not in ("run", "approval") or self.repair:
            raise ValueError("an entry of `accept` is a `run`, an `artifact` or an `approval`, with no `repair`")
        return self


class Job(Part):
    repo: f.Name | None = None
    """Needed only if the plan has several."""
    each: Annotated[Each | None, _OR_A_LIST] = None
    """Makes one job, a ticket, for each item."""
    needs: f.Names = []
    writes: f.Patterns | None = None
    """The paths that it may change. Jobs whose writes overlap do not run together."""
    locks: f.Names = []
    """Names that one job holds at a time, across the fleet."""
    tries: f.Positive = 1
    """Each try starts over, in a fresh workspace."""
    repair: Annotated[Repair | None, _switch(Repair)] = None
    """For each stage that has none of its own."""
    sandbox: bool = False
    network: bool = True
    env: dict[f.Variable, f.Value] = {}
    branch: f.Branch | None = None
    """Where `push` and `pull_request` put its commits. {job} stands for its name."""
    commit_message: f.Text | None = None
    """For what an agent leaves uncommitted."""
    stages: list[Stage] = Field(min_length=1)
    accept: list[Check] = []
    """Checks that pass before the job pushes or merges, and again on the plan's final tree."""

    @property
    def steps(self) -> list[Stage]:
        at = next((at for at, stage in enumerate(self.stages) if stage.merge or stage.pushes), len(self.stages))
        return [*self.stages[:at], *self.accept, *self.stages[at:]]

    @property
    def merges(self) -> bool:
        return self.stages[-1].merge

    @property
    def pushes(self) -> bool:
        return any(stage.pushes for stage in self.stages)

    @property
    def has_an_agent(self) -> bool:
        return any(stage.agent for stage in self.stages)

    def repair_of(self, stage: Stage) -> Repair | None:
        """The stage's repair, with all that it inherits."""
        own = stage.repair or (None if stage.approval else self.repair) or (Repair() if stage.review else None)
        if own is None:
            return None
        names = [each.name for each in self.steps]
        before = self.steps[: names.index(stage.name) + 1] if stage.name in names else self.steps
        author = next((each for each in reversed(before) if each.agent), None)
        inherited = {name: getattr(own, name) or getattr(author, name, None) for name in ("agent", "model", "effort")}
        return own.model_copy(update=inherited | ({"attempts": stage.rework} if stage.review else {}))


class Budget(Part):
    attempts: NonNegativeInt | None = None
    """Launches of agents."""
    turns: NonNegativeInt | None = None
    tokens: NonNegativeInt | None = None
    usd: Annotated[NonNegativeFloat, Field(allow_inf_nan=False)] | None = None
    time: Annotated[float | None, BeforeValidator(lambda it: times.optional_seconds(it, "time"), str | float)] = None


class Plan(Part):
    """Work on git repositories, for Turnkeeper."""

    version: Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]
    name: f.Name = "plan"
    """By default, the file's name."""
    repos: dict[f.Name, Annotated[Repo, _short_for("url", Repo)]] = Field(default={}, max_length=50)
    agents: dict[f.AgentName, Agent] = {}
    """Command-line agents. Any other name is that of a registered agent."""
    max_parallel: f.Positive = 4
    merge_order: Literal["dispatch", "ready"] = "dispatch"
    """Jobs merge in the order in which they were started, or each as soon as it is ready."""
    committer: Committer | None = None
    """The author and committer of all its commits."""
    budget: Budget = Budget()
    interrupted: Literal["resume", "block"] = "resume"
    """What becomes of a stage whose process was lost."""
    sandbox: bool = False
    """Commands can write only to their workspace and their own temporary and cache folders."""
    network: bool = True
    env: dict[f.Variable, f.Value] = {}
    jobs: dict[f.Name, Job] = Field(min_length=1, max_length=MAX_JOBS)
    accept: list[Check] = []
    """Checks on the integrated trees. No branch moves until all have passed."""

    @property
    def integrates(self) -> bool:
        jobs = self.jobs.values()
        return bool(self.accept) or (any(job.accept for job in jobs) and any(job.merges for job in jobs))

    def in_order(self) -> list[str]:
        """Its jobs' names, each after those that it needs."""
        return list(graphlib.TopologicalSorter({name: job.needs for name, job in self.jobs.items()}).static_order())

    def merges_into(self, repo: str) -> bool:
        return any(job.merges and self.repo_of(job) == repo for job in self.jobs.values())

    def repo_of(self, part: Job | Check) -> str:
        return part.repo or next(iter(self.repos))


def for_editors() -> dict[str, Any]:
    return Plan.model_json_schema() | {"patternProperties": {"^x-": {}}}


def stored(part: BaseModel) -> dict[str, Any]:
    return part.model_dump(mode="json", by_alias=True, exclude_defaults=True)

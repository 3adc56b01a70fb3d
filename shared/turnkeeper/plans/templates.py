"""{input} and {item} in a plan's texts. All other braces stay as they are."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from turnkeeper.plans.items import Item
from turnkeeper.plans.rules import Place
from turnkeeper.plans.schema import Job, Plan, Stage

_PLACEHOLDER = re.compile(r"\{(?:input|item(?:\.([\w.-]+))?)\}")


def fill(template: str, input: str, item: Item | None, escape: Callable[[str], str] = str) -> str:
    """In one pass, so that braces in what is filled in stay text."""

    def value(found: re.Match[str]) -> str:
        if found[0] == "{input}":
            return escape(input)
        return found[0] if item is None else escape((item.field(found[1]) or "") if found[1] else item.text)

    return _PLACEHOLDER.sub(value, template)


def default_prompt(has_items: bool) -> str:
    return "{item}" if has_items else "{input}"


def fields_in(template: str) -> list[str]:
    return list(filter(None, _PLACEHOLDER.findall(template)))


def of_a_plan(plan: Plan) -> Iterator[tuple[Place, str, Job | None]]:
    for name, job in plan.jobs.items():
        yield from ((("jobs", name, *place), text, job) for place, text in of_a_job(job))
    for number, check in enumerate(plan.accept):
        yield from ((("accept", number, *place), text, None) for place, text in _of_a_stage(check, False))


def of_a_job(job: Job) -> Iterator[tuple[Place, str]]:
    own = {("commit_message",): job.commit_message, ("repair", "prompt"): job.repair and job.repair.prompt}
    yield from ((place, text) for place, text in own.items() if text)
    for part, stages in (("stages", job.stages), ("accept", job.accept)):
        for number, stage in enumerate(stages):
            yield from (((part, number, *place), text) for place, text in _of_a_stage(stage, bool(job.each)))


def _of_a_stage(stage: Stage, has_items: bool) -> Iterator[tuple[Place, str]]:
    texts = {
        ("prompt",): stage.prompt or (default_prompt(has_items) if stage.agent else None),
        ("approval",): stage.approval,
        ("repair", "prompt"): stage.repair and stage.repair.prompt,
        ("pull_request", "title"): stage.pull_request and stage.pull_request.title,
        ("pull_request", "body"): stage.pull_request and stage.pull_request.body,
    }
    return ((place, text) for place, text in texts.items() if text)

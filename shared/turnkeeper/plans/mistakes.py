"""What is allowed in a plan, and is probably not meant."""

from __future__ import annotations

import re
from collections.abc import Iterator

from turnkeeper.plans import rules, templates
from turnkeeper.plans.rules import Fault
from turnkeeper.plans.schema import Plan

_BRACED = re.compile(r"(\$?\{+) *(\w+)([\w.-]*) *\}+")
_IN_A_COMMAND = re.compile(r"(?<!\$)\{(input|item)[\w.]*\}")


def likely(plan: Plan, input: str | None) -> Iterator[Fault]:
    """An input of None is one that is not known yet."""
    for name, place in rules.registered_agents(plan).items():
        if close := rules.closest(name, plan.agents, 0.75):
            yield Fault(place, f'the agent "{name}" is not under `agents`. Did you mean "{close}"?')
    for place, text, job in templates.of_a_plan(plan):
        causes = (_of_braces(found, bool(job and job.each)) for found in _BRACED.finditer(text))
        yield from (Fault(place, cause) for cause in causes if cause)
    if not (input or "").strip() and (uses := [at for at, text, _ in templates.of_a_plan(plan) if "{input}" in text]):
        lack = "the plan has to be started with an input" if input is None else "no input was given, so it is empty"
        yield Fault(uses[0], f"this text has {{input}}, as an agent's prompt does by default, and {lack}.")
    for name, job in plan.jobs.items():
        for number, stage in enumerate(job.stages):
            if found := _IN_A_COMMAND.search(str([stage.run, stage.check, stage.until])):
                cause = f"{found[0]} is not filled into a command. Read $TURNKEEPER_{found[1].upper()} there."
                yield Fault(("jobs", name, "stages", number), cause)


def _of_braces(found: re.Match[str], has_items: bool) -> str | None:
    meant = rules.closest(found[2], ["input", *["item"] * has_items], 0.75)
    if found[2] == "item" and not has_items:
        return f"{found[0]} stays as it is, since the job has no `each`."
    right = f"{{{meant}{found[3] * (meant == 'item')}}}"
    if meant is None or (found[1] == "{" and found[0].startswith(right)):
        return None
    return f"{found[0]} is not {right}. Did you mean that?"

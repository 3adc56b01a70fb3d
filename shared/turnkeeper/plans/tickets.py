"""Makes one job of each item."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from turnkeeper.plans import rules, templates
from turnkeeper.plans.items import Item
from turnkeeper.plans.rules import Fault
from turnkeeper.plans.schema import MAX_JOBS, Job, Plan

Items = Mapping[str, list[Item]]
"""By the name of the job that has the `each`."""


def unroll(plan: Plan, items: Items) -> Plan:
    """A job that needs one with `each` needs all its tickets."""
    if not items:
        return plan
    names = {name: [item.name_under(name) for item in listed] for name, listed in items.items()}
    jobs: dict[str, Job] = {}
    for name, job in plan.jobs.items():
        needs = [each for need in job.needs for each in names.get(need, [need])]
        jobs |= dict.fromkeys(names.get(name, [name]), job.model_copy(update={"needs": needs}))
    return plan.model_copy(update={"jobs": jobs})


def faults(plan: Plan, items: Items) -> Iterator[Fault]:
    taken = plan.jobs.keys() - items.keys()
    for name, listed in items.items():
        for item in listed:
            if (ticket := item.name_under(name)) in taken:
                yield Fault(("jobs", name, "each"), f'an item would make a second job "{ticket}". Rename one.')
            taken.add(ticket)
        for place, text in templates.of_a_job(plan.jobs[name]):
            for field in templates.fields_in(text):
                if lacking := next((item for item in listed if item.field(field) is None), None):
                    known = ["key", *(lacking.value if isinstance(lacking.value, dict) else ["title"])]
                    cause = f'the item {lacking.key!r:.80} has no "{field}". {rules.suggestion(field, known)}'
                    yield Fault(("jobs", name, *place), cause)
    if len(taken) > MAX_JOBS:
        yield Fault(("jobs",), f"with its tickets the plan has {len(taken)} jobs, and it can have {MAX_JOBS}.")

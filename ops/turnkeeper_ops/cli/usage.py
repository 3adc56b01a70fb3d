"""`turnkeeper usage`."""

from __future__ import annotations

from typing import Annotated

import typer

from turnkeeper import Client, UsageRow
from turnkeeper.model import cost_of
from turnkeeper_ops.cli import options, output


def usage(
    by: Annotated[
        list[str] | None, typer.Option(metavar="day|tenant|agent|model", help="Repeatable. [default: day]")
    ] = None,
    since: Annotated[
        str, typer.Option(metavar="WHEN", help="From the day, in UTC, of this long ago or of a time.")
    ] = "30d",
    tenant: options.OfTenant = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's or workflow's.")] = None,
    model: Annotated[str | None, typer.Option(help="Only this model's.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Print spend, tokens and runs."""
    groups = list(dict.fromkeys(name for each in by or ["day"] for name in each.split(",")))
    rows = Client().usage(groups, since=since, tenant=tenant, agent=agent, model=model)
    if as_json:
        output.write_json(rows)
    elif rows:
        heads = [*map(str.upper, groups), "RUNS", "REQUESTS", "TOKENS IN", "TOKENS OUT", "COST"]
        output.write_table([heads, *([*(label(row, name) for name in groups), *_figures(row)] for row in rows)])
    else:
        output.say("Nothing was used.")


def label(row: UsageRow, group: str) -> str:
    return str(getattr(row, group) or ("none" if group == "tenant" else "unknown"))


def _figures(row: UsageRow) -> list[str]:
    used = row.usage
    floor = "at least " * bool(used.unmeasured_requests or used.unmeasured_attempts)
    tokens = ("unknown" if each is None else f"{floor}{each}" for each in (used.input_tokens, used.output_tokens))
    return [str(row.runs), str(used.requests), *tokens, cost_of(used)]

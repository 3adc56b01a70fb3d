"""Whether a command has passed, and what it has used, from the record that its supervisor left."""

from __future__ import annotations

import signal
from typing import Any

from turnkeeper.model import RunError
from turnkeeper_workers.coding.command.order import CommandOrder
from turnkeeper_workers.steps.usage import price_of_totals

INTERRUPTED = RunError(type="Interrupted", message="Its process was lost, or was ended along with its machine.")
_TROUBLES = {"rate_limit": "RateLimited", "login": "LoginRequired", "unattended": "NeedsAttendance"}


def error_of(order: CommandOrder, record: dict[str, Any]) -> RunError | None:
    ending, code, report = record["ending"], record["code"], record["report"] or {}
    if ending in ("signalled", "stopped"):
        return INTERRUPTED
    if trouble := report.get("trouble"):
        return RunError(
            type=_TROUBLES.get(trouble, "VendorError"), message=report["message"] or "It reported an error."
        )
    if ending == "timeout" and order.budget_seconds and order.budget_seconds < order.timeout:
        return RunError(type="OutOfTime", message="It was ended when the budget for time was spent.")
    if ending == "timeout":
        return RunError(type="Timeout", message=f"It was ended after its time-out of {order.timeout:g} s.")
    if ending == "stalled":
        return RunError(type="Stalled", message=f"It was ended after it had printed nothing for {order.stall:g} s.")
    if ending != "lingered" and code:
        how = f"exited with status {code}" if code > 0 else f"was killed ({signal.strsignal(-code)})"
        return RunError(type="ExitStatus", message=f"It {how}.")
    if not record["whole"]:
        return RunError(type="LostOutput", message="Some of its output could not be written. Is the disk full?")
    if report and not report["finished"]:
        return RunError(type="LostOutput", message="It exited without its closing record, so its result is unknown.")
    return None


def usage_of(order: CommandOrder, record: dict[str, Any]) -> dict[str, Any]:
    """With an empty record, it is that of a process that is still at work, or was lost."""
    report, amounts = record.get("report") or {}, _amounts(order, record)
    if order.agent is None:
        return amounts
    model = report.get("model") or order.agent.model
    return (
        amounts | {"agent": order.agent.name} | ({"models": {model[:200].replace("\0", ""): amounts}} if model else {})
    )


def _amounts(order: CommandOrder, record: dict[str, Any]) -> dict[str, Any]:
    report = record.get("report") or {}
    usage: dict[str, float] = {**report.get("usage", {}), "seconds": record.get("seconds", 0)}
    if not (usage.get("input_tokens") or usage.get("output_tokens")):
        return usage | ({"unmeasured_attempts": 1} if order.agent and not report.get("trouble") else {})
    if "usd" not in usage and order.agent:
        usd = price_of_totals(usage, report["model"] or order.agent.model)
        usage |= {"unpriced_requests": usage.get("requests") or 1} if usd is None else {"usd": usd}
    return usage

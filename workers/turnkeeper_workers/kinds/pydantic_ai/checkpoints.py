"""The format of an agent's checkpoint, and the conversion of earlier ones.

| field | holds |
|---|---|
| `history`, `next_message`, `fingerprint` | The messages, as `turnkeeper.transcript` describes them. |
| `request` | The request that the next turn sends. Without one, the run is amid the calls of its last response. |
| `run` | What else the run holds, by the names in `run_state`. |
| `usage`, `usd`, `unpriced`, `conversation`, `interrupted` | Its usage and id, and a text that a cancel cut off. |
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from pydantic_ai import RunUsage, UserContent

from turnkeeper.encoding import list_adapter, plain, typed
from turnkeeper_workers.kinds.pydantic_ai.versions import HAS_COSTS

FORMAT = "pydantic-ai/1"


def upgrade(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """The first release's checkpoints have no `format`. They mirror Pydantic AI's own state, under `agent`."""
    if "format" in checkpoint or "agent" not in checkpoint:
        return checkpoint
    old = checkpoint["agent"]
    run = old | {
        "retries": retries_after(old.get("retries", {}), old.get("failed", ()), old.get("succeeded", ())),
        "compaction": old.get("compaction_requests", {}).get("requested"),
        "resumed": old.get("resumed", [None])[0],
        "established": old.get("established", [None])[0],
    }
    gone = ("agent", "request") if old.get("suspended") else ("agent",)
    kept = {name: value for name, value in checkpoint.items() if name not in gone}
    return kept | {"format": FORMAT, "run": {name: value for name, value in run.items() if value is not None}}


def retries_after(before: Mapping[str, int], failed: Collection[str], succeeded: Collection[str]) -> dict[str, int]:
    """Each tool's count of retries, once a step's calls have ended."""
    kept = {tool: count for tool, count in before.items() if tool not in succeeded}
    return kept | {tool: before.get(tool, 0) + 1 for tool in failed}


def dump(shape: Any, value: Any, what: str = "The agent's state") -> Any:
    return value if shape is int else plain([value], what, list_adapter(shape))[0]


def load(shape: Any, data: Any) -> Any:
    return data if shape in (int, Any) else typed(shape, data)


def load_content(content: Any) -> Any:
    """A prompt or a message."""
    return load(list[UserContent], content) if isinstance(content, list) else content


def load_usage(amounts: Mapping[str, Any]) -> RunUsage:
    usage: RunUsage = load(RunUsage, {name: it for name, it in amounts.items() if name != "cost" or HAS_COSTS})
    return usage


def dump_usage(usage: RunUsage) -> dict[str, Any]:
    """A cost of zero is kept, since it differs from an unknown one."""
    amounts = {name: value for name, value in vars(usage).items() if value or isinstance(value, Decimal)}
    return dict(plain(amounts, "The usage"))

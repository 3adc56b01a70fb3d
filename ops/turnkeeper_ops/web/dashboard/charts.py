"""Usage by day, as the bars of three charts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from turnkeeper import UsageRow
from turnkeeper_ops.web.dashboard import formats

HEIGHT, _STUB = 100, 4


class Bar(NamedTuple):
    day: date
    height: float
    label: str
    is_partial: bool
    """Some of the day's amount is unknown."""


class Chart(NamedTuple):
    title: str
    total: str
    top: str
    bars: list[Bar]


def of(rows: Sequence[UsageRow], first: date) -> list[Chart]:
    days = [first + timedelta(at) for at in range((datetime.now(UTC).date() - first).days + 1)]
    by_day = {row.day: row for row in rows}

    def chart(title: str, measure: Callable[[UsageRow], tuple[float | None, object]], say: Callable[..., str]) -> Chart:
        amounts = [measure(by_day[day]) if day in by_day else (0, False) for day in days]
        top, total = max(amount or 0 for amount, _ in amounts), sum(amount or 0 for amount, _ in amounts)

        def label(amount: float | None, is_partial: object) -> str:
            return formats.UNKNOWN if is_partial and not amount else f"{'≥ ' * bool(is_partial)}{say(amount)}"

        bars = [
            Bar(day, max(HEIGHT * (amount or 0) / (top or 1), _STUB if lacks else 0), label(amount, lacks), bool(lacks))
            for day, (amount, lacks) in zip(days, amounts, strict=True)
        ]
        return Chart(title, label(total, any(bar.is_partial for bar in bars)), say(top), bars)

    return [
        chart(
            "Spend", lambda it: (it.usage.usd, it.usage.unpriced_requests + it.usage.unmeasured_attempts), formats.money
        ),
        chart("Tokens", _tokens, formats.count),
        chart("Runs", lambda it: (it.runs, False), formats.count),
    ]


def _tokens(row: UsageRow) -> tuple[float | None, object]:
    used = row.usage
    return (used.input_tokens or 0) + (used.output_tokens or 0), used.unmeasured_requests + used.unmeasured_attempts

"""A run's own usage: what its framework counts, and what its steps report."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from turnkeeper.errors import InvalidInput

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_SHORT_CONTEXT = 100_000
_REPORTED = "reported "
"""Before the name of a total, for the steps' share of it. The framework's share is replaced, and theirs only grows."""


class Meter:
    def __init__(self, stored: Mapping[str, Any]) -> None:
        self._stored = stored
        self._reported = Counter({name: stored[key] for key in stored if (name := key.removeprefix(_REPORTED)) != key})
        self._models: dict[str, dict[str, float]] = stored.get("models", {})
        self.of_framework = Counter({it: stored[it] for it in stored if not it.startswith((_REPORTED, "models"))})
        self.of_framework -= self._reported
        self._lock = threading.Lock()

    def report(self, tokens: Mapping[str, int | None], usd: float | None, model: str | None) -> dict[str, Any]:
        """Count one request. Returns its tokens and its price."""
        for name, amount in {**tokens, "usd": usd}.items():
            shape = int if name in TOKENS else int | float
            if amount is not None and not (isinstance(amount, shape) and 0 <= amount < math.inf):
                raise InvalidInput(
                    f"{name} must be a {'whole ' * (shape is int)}number of at least 0, not {amount!r:.80}."
                )
        used: dict[str, Any] = {name: amount for name, amount in tokens.items() if amount is not None}
        usd = price(used, model) if usd is None and used else usd
        amounts = self.attribute(model, used, usd)
        with self._lock:
            self._reported += amounts
        return used | {"usd": usd}

    def attribute(self, model: str | None, tokens: Mapping[str, int], usd: float | None) -> Counter[str]:
        """Note whose request one was, which is counted elsewhere. Returns what it amounts to."""
        unknown = {"unmeasured_requests": int(not tokens), "unpriced_requests": int(usd is None)}
        given: dict[str, Any] = {**tokens, **unknown, "requests": 1, "usd": usd or 0}
        with self._lock:
            if model and (name := str(model)[:200].replace("\0", "")):
                self._models = self._models | {name: dict(Counter(self._models.get(name)) + Counter(given))}
        return Counter(given)

    def take(self) -> dict[str, Any] | None:
        """The totals to store, if they have changed."""
        with self._lock:
            shares = {_REPORTED + name: amount for name, amount in self._reported.items()}
            totals: dict[str, Any] = (
                dict(self.of_framework + self._reported) | shares | ({"models": self._models} if self._models else {})
            )
        is_new, self._stored = totals != self._stored, totals
        return totals if is_new else None


def price(usage: Mapping[str, float], model: str | None) -> float | None:
    """In dollars. The model's name may begin with its provider's."""
    import genai_prices

    tokens = genai_prices.Usage(**{name: int(usage.get(name, 0)) for name in TOKENS})
    for name in (last := model.rpartition("/")[2], last.partition(":")[2]) if model else ():
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(tokens, name).total_price) if name else None
    return None


def price_of_totals(usage: Mapping[str, float], model: str | None) -> float | None:
    """For the sum of many requests, which `price` would take for one, at the higher rate for a long context."""
    parts = max(math.ceil(usage.get("input_tokens", 0) / _SHORT_CONTEXT), 1)
    part = {name: int(usage.get(name, 0)) // parts for name in TOKENS}
    rest = {name: int(usage.get(name, 0)) - part[name] * (parts - 1) for name in TOKENS}
    each, last = price(part, model), price(rest, model)
    return None if each is None or last is None else each * (parts - 1) + last

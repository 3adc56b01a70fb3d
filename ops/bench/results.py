"""The figures of every trial, and what they were taken on."""

import json
from dataclasses import asdict, dataclass, field
from statistics import median

from load import Figures
from sizes import Sizes


@dataclass
class Results:
    sizes: Sizes
    quick: bool
    machine: dict[str, str]
    trials: dict[str, dict[str, list[Figures]]] = field(default_factory=dict)
    """By measure, then by contestant."""
    seconds: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def add(self, measure: str, name: str, figures: Figures) -> None:
        self.trials.setdefault(measure, {}).setdefault(name, []).append(figures)

    def values(self, measure: str, name: str, figure: str) -> list[float]:
        return [trial[figure] for trial in self.trials.get(measure, {}).get(name, []) if figure in trial]

    def medians(self, measure: str, figure: str) -> dict[str, float]:
        """By contestant, for those that have the figure."""
        found = {name: self.values(measure, name, figure) for name in self.trials.get(measure, {})}
        return {name: median(values) for name, values in found.items() if values}

    def ours(self, measure: str, figure: str) -> float | None:
        return self.medians(measure, figure).get("turnkeeper")

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"

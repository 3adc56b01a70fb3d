"""The targets for what a turn stores."""

from contestants import TITLES
from results import Results
from targets.checks import Row, at_most, number, under

_FLAT = 1.1
# The benchmark has no graph on DBOS, so a graph is held to what DBOS stores for the same turns in Pydantic AI.
_KINDS = {
    "Pydantic AI": ("turnkeeper", "dbos"),
    "Agents SDK": ("turnkeeper_sdk", "dbos_sdk"),
    "LangGraph": ("turnkeeper_langgraph", "dbos"),
    "workflow": ("turnkeeper_loop", "dbos_loop"),
}


def storage(results: Results) -> Row:
    lengths = results.sizes.stored_turns
    stored = [results.medians("storage", f"kB at {turns}") for turns in lengths]
    series = {name: [each[name] for each in stored if name in each] for name in TITLES}
    must, goal = [], []
    for kind, names in _KINDS.items():
        ours, theirs = (series[name] for name in names)
        must.append(at_most(f"{kind} at most {_FLAT} times its shortest", _growth(ours, lengths), _FLAT))
        goal.append(under(f"{kind} under DBOS's", _worst_share(ours, theirs), 1))
    return Row(
        f"kB stored a turn, {' / '.join(map(number, lengths))} turns",
        ", ".join(f"{TITLES[name]} {' / '.join(map(number, each))}" for name, each in series.items() if each),
        must,
        goal,
    )


def _growth(stored: list[float], lengths: tuple[int, ...]) -> float | None:
    """A run's last turn stores no page, which by itself makes a turn of a short run a tenth smaller."""
    a_page = [each * turns / (turns - 1) for each, turns in zip(stored, lengths, strict=False)]
    return max(a_page) / a_page[0] if a_page else None


def _worst_share(ours: list[float], theirs: list[float]) -> float | None:
    """Beyond the peer's longest run, that one stands for it."""
    if not (ours and theirs):
        return None
    return max(each / theirs[min(place, len(theirs) - 1)] for place, each in enumerate(ours))

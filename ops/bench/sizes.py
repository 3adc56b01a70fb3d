"""How large each measure is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    seconds: float = 6
    """How long a trial of short runs goes on starting them."""
    long_turns: int = 500
    stored_turns: tuple[int, ...] = (10, 100, 1000)
    stored_sample: int = 300
    """The turns to store of each length, since a table grows by whole pages."""
    held_tenants: int = 10_000
    backlogged_tenants: int = 500
    children: int = 300
    streams: int = 100
    tokens: int = 500
    hop_runs: int = 10
    crowd: int = 1000
    waiting: int = 100_000
    really_waiting: int = 200
    idle_seconds: float = 5
    scaling_turns: int = 8


FULL = Sizes()
QUICK = Sizes(
    seconds=1,
    long_turns=50,
    stored_turns=(10, 30),
    stored_sample=60,
    held_tenants=1000,
    backlogged_tenants=100,
    children=60,
    tokens=100,
    hop_runs=3,
    crowd=200,
    waiting=5000,
    really_waiting=20,
    idle_seconds=3,
    scaling_turns=4,
)

"""Turnkeeper's targets, each judged against the medians. A measure's row comes from the function of its name."""

from collections.abc import Iterator

from results import Results
from targets import operation, peers, scale, stored
from targets.checks import Row

_ROWS = (
    *(peers.short, peers.long, peers.throughput, peers.steps, peers.sdk, peers.graph, peers.long_graph, stored.storage),
    *(scale.held, scale.newcomer, scale.limit, scale.first_token, scale.streams, scale.children, scale.crowd),
    *(peers.resume, operation.hop, operation.waiting, operation.scaling),
)


def rows(results: Results) -> Iterator[Row]:
    for row in _ROWS:
        if row.__name__ in results.trials and row.__name__ not in results.failures:
            yield row(results)

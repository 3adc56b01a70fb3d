"""Lays a plan's jobs out from left to right, each after all that it needs."""

from __future__ import annotations

from statistics import fmean
from typing import NamedTuple

from turnkeeper.plans.progress import JobProgress
from turnkeeper.store.coding.reports import Report

WIDTH, HEIGHT = 164, 54
_MOST_NODES = 24
_ACROSS, _DOWN, _MARGIN = WIDTH + 44, HEIGHT + 14, 4


class Node(NamedTuple):
    job: JobProgress
    x: float
    y: float


class Graph(NamedTuple):
    nodes: list[Node]
    edges: list[str]
    """As SVG paths."""
    width: int
    height: int
    node_width: int = WIDTH
    node_height: int = HEIGHT


def is_readable(report: Report) -> bool:
    """A graph says something only if some job needs another, and there are few."""
    return len(report.jobs) <= _MOST_NODES and bool(report.acceptance or any(job.needs for job in report.jobs))


def lay_out(report: Report) -> Graph:
    jobs = [*report.jobs, *report.acceptance]
    places = {job.name: place for place, job in enumerate(report.jobs)}
    needs = [[places[name] for name in job.needs] for job in report.jobs]
    last = sorted(set(places.values()).difference(*needs))
    needs += [last] * len(report.acceptance)

    depths: list[int] = []
    for before in needs:
        depths.append(max((depths[each] + 1 for each in before), default=0))
    columns = [[place for place, at in enumerate(depths) if at == depth] for depth in range(max(depths) + 1)]

    # An edge that skips a column keeps a row of it free, so that it crosses no job.
    rows: dict[int, int] = {}
    for depth, column in enumerate(columns):
        passing = {need for at, before in enumerate(needs) if depths[at] > depth for need in before}
        taken = {rows[need] for need in passing if depths[need] < depth}
        for place in column:
            wanted = fmean(rows[need] for need in needs[place]) if needs[place] else 0
            free = (row for row in range(len(jobs) + 1) if row not in taken)
            rows[place] = min((abs(row - wanted), row) for row in free)[1]
            taken.add(rows[place])

    nodes = [Node(job, _MARGIN + depths[at] * _ACROSS, _MARGIN + rows[at] * _DOWN) for at, job in enumerate(jobs)]
    edges = [_edge(nodes[need], nodes[place]) for place, before in enumerate(needs) for need in before]
    width, height = (len(columns) - 1) * _ACROSS + WIDTH, max(rows.values()) * _DOWN + HEIGHT
    return Graph(nodes, edges, width + 2 * _MARGIN, height + 2 * _MARGIN)


def _edge(start: Node, end: Node) -> str:
    gap, y0, y1 = _ACROSS - WIDTH, start.y + HEIGHT / 2, end.y + HEIGHT / 2
    middle = end.x - gap / 2
    return f"M{start.x + WIDTH} {y0}H{end.x - gap}C{middle} {y0} {middle} {y1} {end.x} {y1}"

"""Draws the comparisons with the peers as bars, in SVG."""

from collections.abc import Iterator
from html import escape

from contestants import TITLES
from load import SHORT
from report import QUICK
from results import Results
from targets.checks import number
from targets.peers import superstep_ms

_WIDTH, _LABEL, _BAR, _LINE = 400, 155, 185, 20
# It has a background of its own, since a page's theme need not be the one that the system prefers.
_STYLE = """
svg { --paper: #fff; --ink: #1f2328; --ours: #0969da; --theirs: #8c959f; font: 12px system-ui, sans-serif }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --ours: #4493f8; --theirs: #6e7681 } }
.paper { fill: #fff; fill: var(--paper) } text { fill: #1f2328; fill: var(--ink) } .title { font-weight: 600 }
.ours { fill: #0969da; fill: var(--ours) } .theirs { fill: #8c959f; fill: var(--theirs) }
"""


def svg(results: Results) -> str:
    panels = [(title, bars) for title, bars in _panels(results) if bars]
    shapes, top = [], 28
    for pair in (panels[start : start + 2] for start in range(0, len(panels), 2)):
        for column, (title, bars) in enumerate(pair):
            shapes += _panel(title, bars, 16 + column * _WIDTH, top)
        top += (max(len(bars) for _, bars in pair) + 2) * _LINE
    caption = f"Scripted model, {results.machine['cpu']}. {QUICK if results.quick else ''}".strip()
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * _WIDTH + 16}" height="{top + 14}" '
            f'viewBox="0 0 {2 * _WIDTH + 16} {top + 14}" role="img">',
            f"<title>Turnkeeper and its peers</title><style>{_STYLE}</style>",
            '<rect class="paper" width="100%" height="100%" rx="6"/>',
            *shapes,
            f'<text x="16" y="{top}">{escape(caption)}</text></svg>\n',
        ]
    )


def _panels(results: Results) -> Iterator[tuple[str, dict[str, float]]]:
    long, stored = results.sizes.long_turns, results.sizes.stored_turns[1]
    yield "CPU ms a turn, 10 turns (less is better)", results.medians("short", "processes_ms")
    yield f"CPU ms a turn, {long} turns (less is better)", results.medians("long", "processes_ms")
    yield "Turns a second (more is better)", results.medians("throughput", "turns_a_second")
    yield "CPU ms a turn, Agents SDK (less is better)", results.medians("sdk", "processes_ms")
    yield "CPU ms a workflow's step (less is better)", results.medians("steps", "processes_ms")
    yield "Steps a second (more is better)", results.medians("steps", "turns_a_second")
    yield "CPU ms a superstep, 10 turns (less is better)", superstep_ms(results, "graph", SHORT.turns)
    yield f"CPU ms a superstep, {long} turns (less is better)", superstep_ms(results, "long_graph", long)
    yield f"kB stored a turn, {stored} turns (less is better)", results.medians("storage", f"kB at {stored}")
    yield f"ms to resume a {long}-turn run (less is better)", results.medians("resume", "ms")


def _panel(title: str, bars: dict[str, float], left: int, top: int) -> Iterator[str]:
    yield f'<text class="title" x="{left}" y="{top}">{escape(title)}</text>'
    for line, name in enumerate((name for name in TITLES if name in bars), 1):
        y, length = top + line * _LINE, max(_BAR * bars[name] / max(bars.values()), 1)
        whose = "ours" if name.startswith("turnkeeper") else "theirs"
        yield f'<text x="{left}" y="{y}">{TITLES[name]}</text>'
        yield f'<rect class="{whose}" x="{left + _LABEL}" y="{y - 11}" width="{length:.1f}" height="14" rx="2"/>'
        yield f'<text x="{left + _LABEL + length + 6:.1f}" y="{y}">{number(bars[name])}</text>'

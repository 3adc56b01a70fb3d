"""Measures Turnkeeper and its peers on one scripted agent, and judges the medians against Turnkeeper's targets.

It exits with 1 if a trial fails. A missed target is a result, not a failure.
"""

import argparse
import asyncio
import importlib
import signal
import sys
import time
import traceback
from contextlib import aclosing
from pathlib import Path

import chart
import machine
import measures
import report
import servers
import sizes
from contestants import TITLES
from results import Results
from targets.checks import number

_MEASURES = {name: importlib.import_module(f"measures.{name}") for name in (*measures.BY_DEFAULT, *measures.ON_REQUEST)}


def main() -> None:
    options, plans = _parse_options()
    machine.prepare()
    results = Results(sizes.QUICK if options.quick else sizes.FULL, options.quick, machine.describe())
    try:
        with servers.provider():
            asyncio.run(_measure_all(plans, results, options.out))
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit(f"Stopped. The measures that had finished are in {options.out}.")
    print(report.markdown(results), end="")
    sys.exit(bool(results.failures))


async def _measure_all(plans: dict[str, measures.Plan], results: Results, out: Path) -> None:
    # The servers are in sessions of their own, so nothing but this process would end them.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(ending, asyncio.current_task().cancel)
    for measure, plan in plans.items():
        began = time.monotonic()
        try:
            async with aclosing(_MEASURES[measure].trials(plan)) as trials:
                async for name, figures in trials:
                    results.add(measure, name, figures)
                    listed = ", ".join(f"{figure} {number(value)}" for figure, value in figures.items())
                    print(f"{measure}, {name}: {listed}", file=sys.stderr)
        except Exception as error:
            traceback.print_exc()
            results.failures[measure] = repr(error)[:300]
        results.seconds[measure] = time.monotonic() - began
        (out / "results.json").write_text(results.to_json())
        (out / "results.md").write_text(report.markdown(results))
        (out / "chart.svg").write_text(chart.svg(results))


def _parse_options() -> tuple[argparse.Namespace, dict[str, measures.Plan]]:
    listed = [f"  {name:13}{each.__doc__.splitlines()[0]} [{each.ROUNDS}]" for name, each in _MEASURES.items()]
    listed.insert(len(measures.BY_DEFAULT), "and only on request:")
    parser = argparse.ArgumentParser(
        prog="ops/bench/run",
        description=__doc__,
        epilog="\n".join(["measures [default rounds]:", *listed, "", f"contestants: {' '.join(TITLES)}"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    names = [*_MEASURES, *TITLES]
    parser.add_argument("--only", nargs="+", choices=names, default=[], metavar="NAME", help="measures and contestants")
    parser.add_argument("--rounds", type=positive, help="trials of each contestant in each measure")
    parser.add_argument("--quick", action="store_true", help="one round, at smaller sizes")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).with_name("results"),
        help="the folder for results.md, results.json and chart.svg (default: ops/bench/results)",
    )
    options = parser.parse_args()
    if not (plans := _plans(options)):
        parser.error("none of those contestants takes part in those measures")
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot use {options.out} for --out: {error.strerror}")
    return options, plans


def _plans(options: argparse.Namespace) -> dict[str, measures.Plan]:
    plans = {}
    wanted = [name for name in TITLES if name in options.only]
    for measure in [name for name in _MEASURES if name in options.only] or measures.BY_DEFAULT:
        module = _MEASURES[measure]
        able = (*module.CONTESTANTS, *getattr(module, "ON_REQUEST", ()))
        if names := [name for name in wanted if name in able] if wanted else module.CONTESTANTS:
            rounds = options.rounds or (1 if options.quick else module.ROUNDS)
            plans[measure] = measures.Plan(names, rounds, sizes.QUICK if options.quick else sizes.FULL)
    return plans


def positive(text: str) -> int:
    if (count := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {count}")
    return count


if __name__ == "__main__":
    main()

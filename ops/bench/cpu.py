"""Measures the CPU and the storage that a turn of one scripted agent costs on each contestant.

pip install -e . -r ops/bench/requirements.txt
source ops/servers.sh
python ops/bench/cpu.py
"""

import argparse
import multiprocessing
import os
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor

import contestants
import report
from trial import Load, Result, run_trial

_MEASURED_TURNS = 500


def main() -> None:
    options = _parse_options()
    runs = options.runs or max(options.in_flight, _MEASURED_TURNS // options.turns)
    load = Load(options.turns, runs, min(options.in_flight, runs))
    _clean_environment()

    names = list(dict.fromkeys(options.only))
    results: dict[str, list[Result]] = {name: [] for name in names}
    for number in range(options.rounds):
        first = number % len(names)  # Each round starts with another, so a drift in the machine favours none.
        for name in names[first:] + names[:first]:
            results[name].append(result := _in_fresh_process(name, load))
            print(f"round {number + 1}: {name} {result.total_cpu_ms:.1f} ms", file=sys.stderr)

    print(f"Scripted model. {load.runs} runs of {load.turns} turns, {load.in_flight} in flight.", end=" ")
    print(f"Medians of {options.rounds} round(s) on {os.cpu_count()} cores.\n")
    print(report.table(results))


def _in_fresh_process(name: str, load: Load) -> Result:
    """No contestant inherits another's imports, threads or heap."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(run_trial, name, load).result()


def _clean_environment() -> None:
    """The caller's settings could change the figures, or point a contestant at a real service."""
    for name in list(os.environ):
        if name.startswith(("TURNKEEPER_", "DBOS_", "CELERY_")):
            del os.environ[name]
    os.environ["PYDANTIC_AI_NO_BANNER"] = "1"


def _parse_options() -> argparse.Namespace:
    names = [module.name for module in pkgutil.iter_modules(contestants.__path__)]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=positive, default=10, help="model requests in a run (default: 10)")
    parser.add_argument(
        "--runs", type=positive, help=f"runs in a trial (default: about {_MEASURED_TURNS} turns' worth)"
    )
    parser.add_argument("--in-flight", type=positive, default=8, help="runs at once (default: 8)")
    parser.add_argument("--rounds", type=positive, default=3, help="trials of each contestant (default: 3)")
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="contestants (default: all)")
    return parser.parse_args()


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {number}")
    return number


if __name__ == "__main__":
    main()

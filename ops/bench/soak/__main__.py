"""Run agents and jobs under a storm of faults, and check what they did. Exits 1 on a violation, or if cut short."""

import argparse
import json
import shutil
import signal
import sys
import tempfile
import threading
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3] / "tests"))  # For the tests' servers and their fork server.

from .checker import violations
from .figures import figures
from .options import AGENTS, Options
from .soaking import soak
from .storm import FAULTS
from .worker.mutants import MUTANTS


def count(text):
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="chooses the work and the order of the faults")
    parser.add_argument("--turns", type=count, default=10_000, help="the fewest turns to store")
    parser.add_argument("--faults", type=count, default=300, help="the fewest faults to deliver")
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=AGENTS, help="run only these")
    kinds = [fault.__name__ for fault in FAULTS]
    parser.add_argument("--only", nargs="+", choices=kinds, default=(), help="deal only these faults")
    parser.add_argument("--without", nargs="+", choices=MUTANTS, default=(), help="remove these safeguards")
    parser.add_argument("--upgrade-from", metavar="COMMIT", help="begin on this release, and upgrade under load")
    parser.add_argument("--folder", type=Path, help="a new folder for the logs (default: a temporary one, kept)")
    options = parser.parse_args()
    if options.folder and options.folder.exists():
        parser.error(f"{options.folder} exists. Name a new folder, so that the logs are of one soak only.")
    if options.upgrade_from and "pydantic_ai" not in options.agents:
        parser.error("A release leaves runs of pydantic_ai behind, so --agents has to name it.")
    if not shutil.which("pgbouncer"):
        parser.error("PgBouncer is not on the PATH. Run: source ops/servers.sh && source ops/managed.sh")
    folder = (options.folder or Path(tempfile.mkdtemp(prefix="turnkeeper-soak-"))).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    print(f"The logs are in {folder}", file=sys.stderr)
    enough = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: enough.set())

    del options.folder
    evidence = soak(folder, Options(**vars(options)), enough)
    evidence.save(folder / "evidence.json")
    found = violations(evidence)
    for each in found:
        print(f"{each.kind}: {each.what}", file=sys.stderr)
    print(json.dumps(figures(evidence, found), indent=2))
    return 1 if found or enough.is_set() else 0


sys.exit(main())

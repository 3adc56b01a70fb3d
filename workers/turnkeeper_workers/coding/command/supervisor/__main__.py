"""Run with a spool's folder, and with the spool's lock inherited."""

import os
import sys
from pathlib import Path

from turnkeeper.spool import Spool
from turnkeeper_workers.coding.command.supervisor.watch import supervise

if __name__ == "__main__":
    # The worker waits for this process alone, so its child is nobody's to reap or to signal along with the worker.
    if os.fork() == 0:
        supervise(Spool(Path(sys.argv[1])))
    os._exit(0)

"""The subprocess in which a suspect turn runs by itself. `engine.isolation` is the other end."""

from __future__ import annotations

import json
import os
import sys
import threading
from typing import Any


def main() -> None:
    order = json.loads(sys.stdin.buffer.readline())
    sys.path[:] = order["path"]
    draining = threading.Event()
    threading.Thread(target=_mind_the_parent, args=[draining], daemon=True).start()

    from turnkeeper_workers.engine.isolation import DONE, LOADED

    service = _load(order)
    threading.Thread(target=lambda: draining.wait() and service.flags.drain(float("inf")), daemon=True).start()
    os.write(order["fd"], LOADED)
    service.engine.finish_turn(order["run_id"], order["epoch"])
    os.write(order["fd"], DONE)
    service.close()
    sys.stdout.flush()
    os._exit(0)  # A tool may have left a thread behind.


def _load(order: dict[str, Any]) -> Any:
    from turnkeeper.settings import Settings
    from turnkeeper_workers.worker import sources
    from turnkeeper_workers.worker.app import new_app, services
    from turnkeeper_workers.worker.catalog import Catalog
    from turnkeeper_workers.worker.service import Service

    agents: dict[str, Any] = {}
    for source in order["sources"]:
        if order["discover"]:
            agents |= sources.load([source]).with_neighbours().agents
        else:
            sources.import_source(source)
            agents |= {name: config for each in services.values() for name, config in each.agents.items()}
    if order["name"] not in agents:
        sys.exit(f'Importing {", ".join(order["sources"])} did not register the agent "{order["name"]}".')
    settings = Settings(**order["settings"])
    service = Service(new_app(settings, private=True), Catalog(settings, agents), [])
    service.id = order["worker"]
    return service


def _mind_the_parent(draining: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 100):
        draining.set()
    os._exit(1)


if __name__ == "__main__":
    main()

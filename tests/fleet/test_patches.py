"""What Turnkeeper changes in Celery and kombu, and where."""

import contextlib
import subprocess
import sys
import threading
import weakref

import pytest
from celery import Celery
from celery.worker import state
from kombu import Connection

from support.waiting import until
from turnkeeper_workers.worker import patches

STDERR = {"celery.utils.log.LoggingProxy.fileno"}
ACKS = {f"kombu.transport.redis.QoS.{name}" for name in ("ack", "reject", "restore_unacked")}
REQUESTS = {"celery.worker.state.reserved_requests", "celery.worker.state.active_requests"}

SHOP = '''
import os
import sys

from celery import Celery
from celery.worker.control import Panel, inspect_command

from support.scripted import agent
from turnkeeper_workers import create_app, install


def is_ours(value):
    """`wraps` hides where a function is from, but its globals do not."""
    if type(value) is type(is_ours):
        return value.__globals__["__name__"].startswith("turnkeeper")
    return (value if issubclass(type(value), type) else type(value)).__module__.startswith("turnkeeper")


@inspect_command()
def patched(state=None):
    """The names in Celery's and kombu's modules, classes and remote controls that hold something of Turnkeeper's."""
    spaces = {name: vars(each) for name, each in list(sys.modules.items()) if name.startswith(("celery", "kombu"))}
    classes = [value for space in spaces.values() for value in list(space.values()) if issubclass(type(value), type)]
    spaces |= {f"{each.__module__}.{each.__name__}": vars(each) for each in classes if each.__module__ in spaces}
    spaces["Panel"] = Panel.data
    found = {}
    for space in ["celery.worker.state", *spaces]:  # Other modules import its sets.
        for name, value in list(spaces.get(space, {}).items()):
            if is_ours(value):
                found.setdefault(id(value), f"{space}.{name}")
    return sorted(found.values())


if os.environ.get("OWN_APP"):
    app = create_app(agents=[agent])
else:
    app = Celery("shop", broker=os.environ["TURNKEEPER_REDIS_URL"])
    if os.environ.get("NO_EMULATION"):
        app.conf.broker_transport_options = {"ack_emulation": False}
    install(app, agents=[agent])
'''


@pytest.fixture
def shop(fleet):
    (fleet.folder / "shop.py").write_text(SHOP)
    return "shop"


def test_importing_a_host_app_patches_nothing(fleet, shop):
    command = [sys.executable, "-c", "import shop; shop.app.finalize(); print(shop.patched())"]

    assert subprocess.check_output(command, cwd=fleet.folder, env=fleet.environment, text=True) == "[]\n"


@pytest.mark.parametrize(
    ("arguments", "environment", "expected"),
    [
        pytest.param("--pool prefork", {}, STDERR | ACKS, id="host on prefork"),
        pytest.param("--pool threads", {}, STDERR | ACKS | REQUESTS, id="host on threads"),
        pytest.param("--pool prefork", {"NO_EMULATION": "1"}, STDERR, id="host without ack emulation"),
        pytest.param("--pool threads -Q celery", {}, set(), id="host that takes no turns"),
        pytest.param("", {"OWN_APP": "1"}, STDERR | REQUESTS, id="create_app"),
    ],
)
def test_a_worker_gets_only_the_patches_that_it_needs(fleet, redis, shop, arguments, environment, expected):
    fleet.start_worker("-c", "1", "--without-mingle", *arguments.split(), app=shop, wait=False, **environment)

    with Celery(broker=redis.url, set_as_current=False) as app:
        [reply] = until(lambda: app.control.broadcast("patched", reply=True, limit=1))

    assert [*reply.values()] == [sorted(expected)]


@pytest.mark.parametrize("settle", ["ack", "reject", "requeue"])
def test_a_message_may_be_settled_after_its_connection_was_lost(redis, settle):
    patches.guard_closed_channels()
    connection = Connection(redis.url)
    queue = connection.SimpleQueue("orders")
    queue.put("an order")
    message = queue.get_nowait()

    redis.kill()
    with contextlib.suppress(*connection.connection_errors):
        connection.collect()
    connection.close()
    getattr(message, settle)()

    assert message.acknowledged


@pytest.mark.parametrize("requests", [state.reserved_requests, state.active_requests])
def test_a_task_may_end_while_celery_goes_through_its_requests(requests):
    patches.iterate_over_copies_of_requests()
    tasks = [threading.Event() for _ in range(3)]
    requests.update(tasks)
    seen = []
    for each in requests:
        seen.append(each)
        requests.clear()

    assert set(tasks) <= set(seen)


def test_a_task_may_end_while_the_requests_are_being_copied(monkeypatch):
    patches.iterate_over_copies_of_requests()
    ending, *others = tasks = [threading.Event() for _ in range(3)]
    state.active_requests.update(tasks)
    iterate = weakref.WeakSet.__iter__

    def interrupted(requests):
        for each in iterate(requests):
            yield each
            requests.discard(ending)

    monkeypatch.setattr(weakref.WeakSet, "__iter__", interrupted)

    assert set(others) <= set(state.active_requests)

"""What a worker runs. Whatever is not exported here is private."""

from turnkeeper_workers.agent.config import AgentConfig
from turnkeeper_workers.agent.context import UNSAFE_TO_REPEAT, current_call
from turnkeeper_workers.agent.waits import Child, ChildFailed, receive, run_child, sleep, start_child
from turnkeeper_workers.testing.crashes import CrashTestFailed, crash_test
from turnkeeper_workers.worker.app import create_app, install
from turnkeeper_workers.worker.schedules import schedule

__all__ = [
    "UNSAFE_TO_REPEAT",
    "AgentConfig",
    "Child",
    "ChildFailed",
    "CrashTestFailed",
    "crash_test",
    "create_app",
    "current_call",
    "install",
    "receive",
    "run_child",
    "schedule",
    "sleep",
    "start_child",
]

"""What a worker runs. Whatever is not exported here is private."""

from typing import TYPE_CHECKING

from turnkeeper.exports import on_demand

if TYPE_CHECKING:
    from turnkeeper_workers.kinds.config import AgentConfig
    from turnkeeper_workers.steps.context import UNSAFE_TO_REPEAT, ToolCall, current_call
    from turnkeeper_workers.steps.waits import Child, ChildFailed, ChildResult, receive, run_child, sleep, start_child
    from turnkeeper_workers.testing.crashes import CrashTestFailed, crash_test
    from turnkeeper_workers.worker.app import create_app, install
    from turnkeeper_workers.worker.schedules import schedule
else:
    __getattr__ = on_demand(
        __name__,
        {
            "kinds.config": "AgentConfig",
            "steps.context": "UNSAFE_TO_REPEAT ToolCall current_call",
            "steps.waits": "Child ChildFailed ChildResult receive run_child sleep start_child",
            "testing.crashes": "CrashTestFailed crash_test",
            "worker.app": "create_app install",
            "worker.schedules": "schedule",
        },
    )

__all__ = [
    "UNSAFE_TO_REPEAT",
    "AgentConfig",
    "Child",
    "ChildFailed",
    "ChildResult",
    "CrashTestFailed",
    "ToolCall",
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

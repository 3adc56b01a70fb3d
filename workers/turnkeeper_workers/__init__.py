"""What a worker runs. Whatever is not exported here is private."""

from typing import TYPE_CHECKING

from turnkeeper.exports import on_demand

if TYPE_CHECKING:
    from turnkeeper_workers.kinds.config import AgentConfig
    from turnkeeper_workers.kinds.workflow.definition import Continue, workflow
    from turnkeeper_workers.steps.approvals import approval
    from turnkeeper_workers.steps.children import Child, ChildFailed, ChildResult, run_child, start_child
    from turnkeeper_workers.steps.context import UNSAFE_TO_REPEAT, ToolCall, current_call, fake_call
    from turnkeeper_workers.steps.functions import step
    from turnkeeper_workers.steps.waits import receive, sleep
    from turnkeeper_workers.testing.crashes import CrashTestFailed, crash_test
    from turnkeeper_workers.worker.app import create_app, install
    from turnkeeper_workers.worker.schedules import schedule
else:
    __getattr__ = on_demand(
        __name__,
        {
            "kinds.config": "AgentConfig",
            "steps.context": "UNSAFE_TO_REPEAT ToolCall current_call fake_call",
            "kinds.workflow.definition": "Continue workflow",
            "steps.approvals": "approval",
            "steps.children": "Child ChildFailed ChildResult run_child start_child",
            "steps.functions": "step",
            "steps.waits": "receive sleep",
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
    "Continue",
    "CrashTestFailed",
    "ToolCall",
    "approval",
    "crash_test",
    "create_app",
    "current_call",
    "fake_call",
    "install",
    "receive",
    "run_child",
    "schedule",
    "sleep",
    "start_child",
    "step",
    "workflow",
]

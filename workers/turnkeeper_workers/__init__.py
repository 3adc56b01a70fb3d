"""What a worker runs. Whatever is not exported here is private."""

from turnkeeper_workers.agent.config import AgentConfig
from turnkeeper_workers.agent.context import UNSAFE_TO_REPEAT, current_call
from turnkeeper_workers.worker.app import create_app, install

__all__ = ["UNSAFE_TO_REPEAT", "AgentConfig", "create_app", "current_call", "install"]

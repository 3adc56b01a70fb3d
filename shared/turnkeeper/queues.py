"""The names of turns' queues. A worker consumes only the queues of what it has, so it is never handed anything else."""

from __future__ import annotations

_AGENT, _PATH, _URL = "turnkeeper.agent.", "turnkeeper.path.", "turnkeeper.repo."


def of_agent(name: str) -> str:
    return _AGENT + name


def of_worker(worker_id: str) -> str:
    return f"turnkeeper.worker.{worker_id}"


def of_repo(key: str, *, is_path: bool) -> str:
    return (_PATH if is_path else _URL) + key


def on_host(queue: str, host: str) -> str:
    return f"{anywhere(queue)}@{host}"


def anywhere(queue: str) -> str:
    return queue.partition("@")[0]


def host_of(queue: str) -> str:
    return queue.partition("@")[2]


def agent_of(queue: str) -> str | None:
    return anywhere(queue).removeprefix(_AGENT) if queue.startswith(_AGENT) else None


def repo_of(queue: str) -> str:
    """The readable part of the repository's key, without its hash."""
    return anywhere(queue).split(".", 2)[-1].rpartition("-")[0]


def is_portable(queue: str) -> bool:
    """Whether another host can take a job over. A path may be on no other machine."""
    return queue.startswith(_URL)


def unserved(queue: str) -> tuple[str, str]:
    """What is lacking when no worker consumes the queue, and the fix."""
    if agent := agent_of(queue):
        return f'No running worker has the agent "{agent}"', "Start one: turnkeeper worker SOURCE"
    where = f" on its host, {host_of(queue)}," if host_of(queue) else ""
    lack = f'No running worker{where} allows the repository "{repo_of(queue)}"'
    return lack, "Start one: turnkeeper worker --allow-repo REPO"


def why_unserved(queue: str) -> str:
    return ". ".join(unserved(queue))

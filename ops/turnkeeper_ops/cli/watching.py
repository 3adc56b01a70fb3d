"""What `run` shows of a plan's jobs: their stages, and what their commands print."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from turnkeeper import Client, Event, Status
from turnkeeper.following import LogReader
from turnkeeper_ops.cli import output


@dataclass
class _Watched:
    name: str
    seq: int
    log: LogReader | None = None


class JobWatcher:
    def __init__(self, client: Client, plan_id: str) -> None:
        self._client = client
        self._jobs: dict[str, _Watched] = {}
        for job in client.list(parent_id=plan_id, limit=10_000):
            if job.status != Status.COMPLETED:
                self._jobs[job.id] = _Watched(job.name, max(event.seq for event in job.events()))

    def add(self, started: Event) -> None:
        self._jobs.setdefault(started.data["child_id"], _Watched(started.data["name"], 0))

    def lines(self) -> Iterator[str]:
        for run_id, job in list(self._jobs.items()):
            for event in self._client.events(run_id, after=job.seq):
                if event.type.startswith("stage."):
                    yield from self._printed(job)
                    started = event.data.get("child_id")
                    job.log = started and LogReader(self._client._database, started, follow=False, headings=False)
                # Only now, so that after an outage the stage's last lines and this event are still to come.
                job.seq = event.seq
                if line := _describe(event):
                    yield f"[{job.name}] {line}"
                if event.type == "run.completed":
                    self._jobs.pop(run_id, None)
            yield from self._printed(job)

    @staticmethod
    def _printed(job: _Watched) -> Iterator[str]:
        while job.log and (text := job.log.page()):
            yield from (f"[{job.name}]   {line}" for line in output.plain(text).splitlines())


def _describe(event: Event) -> str | None:
    data = event.data
    what = data.get("stage", "") + (
        f" ({data['activity']})" if data.get("activity") in ("check", "repair", "test") else ""
    )
    match event.type:
        case "stage.started":
            return f"{what}: started" + (f" {data['agent']}" if data["agent"] else "")
        case "stage.finished" if data["activity"] not in ("merge", "push", "pull_request"):
            cached = " (cached)" * (data.get("cache") == "hit")
            return f"{what}: passed{cached}" if data["passed"] else f"{what}: failed. {data['reason']}"
        case "stage.interrupted":
            return f"{what}: interrupted ({data['cause']})"
        case "merge.landed":
            into = "the integration branch" if data["into"].startswith("refs/") else data["into"]
            return f"merged into {into} as {data['new'][:12]}"
        case "merge.conflicted":
            return f"conflict in {', '.join(data['files'])}"
        case "request.opened" if data["kind"] == "capacity":
            return f"waits for {data['why']}"
        case "request.opened" if data["kind"] == "message":
            return f"asks a question. See: turnkeeper show {event.run_id}"
        case "branch.pushed":
            return f"pushed {data['new'][:12]} to {data['branch']}"
        case "pull_request.opened":
            return f"pull request {data['url']}"
        case "job.retrying":
            return f"try {data['tries']} failed, and it starts over"
        case "run.blocked" | "run.failed" | "run.cancelled" | "run.completed":
            return event.type.removeprefix("run.")
    return None

"""Answers what commands ask through their spools. A request may come from a sandbox, so nothing in it is trusted."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_jsonable_python

from turnkeeper import kinds, spool
from turnkeeper.client import Client
from turnkeeper.errors import InvalidInput
from turnkeeper.plans import reading
from turnkeeper.starts import explain, parse_id
from turnkeeper.store.coding import questions
from turnkeeper.store.db.database import Database
from turnkeeper.store.run import runs
from turnkeeper.store.run.transitions import locked
from turnkeeper_workers.coding.host import Host

_REQUESTS_A_PASS = 8
_NAME = re.compile(r"[0-9a-f]{32}")


class Request(BaseModel):
    action: Literal["start", "get", "list", "events", "logs", "merge", "cancel", "ask", "heard"]
    run_id: str | None = None
    after: int = 0
    plan: str = ""
    file: str = "plan.yaml"
    input: str = ""
    enclosed: reading.Enclosed = reading.Enclosed()
    question: str = ""
    timeout: Annotated[float, Field(gt=0, le=365 * 24 * 3600)] | None = None
    options: dict[Literal["key", "budget", "labels"], Any] = {}


class Server:
    def __init__(self, host: Host, database: Database) -> None:
        self._host, self._database = host, database

    @cached_property
    def _client(self) -> Client:
        return Client(self._host.settings)

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def serve(self, command_id: str) -> None:
        where = self._host.spool(command_id)
        for path in [each for each in where.requests.iterdir() if _NAME.fullmatch(each.name)][:_REQUESTS_A_PASS]:
            if not (reply := where.replies / path.name).exists():
                spool.put(reply, self._reply(command_id, path))
            path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)

    def deliver_answers(self, command_id: str) -> None:
        where = self._host.spool(command_id)
        for mark in where.open_questions:
            job_id = self._scope(command_id)[0]
            with self._database.connect() as connection:
                answer = questions.answer_to(connection, job_id, mark.name)
            if answer:
                spool.put(where.replies / mark.name, answer)
                mark.unlink(missing_ok=True)

    def _reply(self, command_id: str, path: Path) -> dict[str, Any]:
        try:
            request = Request.model_validate(spool.take(path))
            return {"value": to_jsonable_python(self._do(command_id, path.name, request))}
        except ValidationError as error:
            return {"error": f"The request is not valid: {explain(error)}"}
        except InvalidInput as error:
            return {"error": str(error)}

    def _do(self, command_id: str, name: str, request: Request) -> Any:
        client, (job_id, attached) = self._client, self._scope(command_id)
        run_id = parse_id(request.run_id or command_id)
        if request.action in ("ask", "heard"):
            return self._ask(command_id, job_id, request)
        if request.action == "list":
            return [client.get(each) for each in attached]
        may_name = {"start": [command_id, job_id], "merge": attached, "cancel": attached}
        if run_id not in may_name.get(request.action, [command_id, job_id, *attached]):
            raise InvalidInput(f"Inside a command, turnkeeper reaches only its own children, and {run_id} is not one.")
        match request.action:
            case "start":
                path = Path(request.file)
                file = reading.parse(request.plan, path.parent, path.name, attached=True, enclosed=request.enclosed)
                # A request that is served twice, after a crash or by two workers, must start one run.
                options: Any = {**request.options, "key": request.options.get("key") or name}
                return client._start_plan(file, request.input, run_id, options)
            case "events":
                return list(client.events(run_id, after=request.after))
            case "logs":
                return "".join(client.logs(run_id))[request.after :]
            case "merge":
                return client.merge(run_id, by=f"its driver, {job_id}")
            case "cancel":
                client.cancel(run_id)
        return client.get(run_id)

    def _ask(self, command_id: str, job_id: str, request: Request) -> str | None:
        with self._database.transaction() as connection, locked(connection, job_id) as job:
            if request.action == "heard":
                questions.note_heard(job, command_id, request.question[:10])
                return None
            question_id = questions.ask(job, command_id, request.question, request.timeout)
        (marks := self._host.spool(command_id).questions).mkdir(exist_ok=True)
        (marks / question_id).touch()
        return question_id

    def _scope(self, command_id: str) -> tuple[str, list[str]]:
        """The command's job, and all that was attached to it. A driver that is launched again finds its children."""
        with self._database.connect() as connection:
            job = runs.get(connection, command_id)
            while not kinds.of(job).has_workspace and job.parent_id:
                job = runs.get(connection, job.parent_id)
            attached: dict[str, None] = {}
            for row in runs.descendants(connection, job.id):
                if kinds.of(row).has_jobs or row.parent_id in attached:
                    attached[row.id] = None
        return job.id, list(attached)

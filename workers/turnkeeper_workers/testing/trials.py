"""The runs that a crash test compares. Each piece of work is done in a fork, so it leaves nothing in memory."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from turnkeeper import Client, Run, Settings, Status
from turnkeeper.encoding import digest, dumps
from turnkeeper.errors import InvalidInput, TurnkeeperError
from turnkeeper.model import Request, RunError
from turnkeeper.starts import Prompt, StartOptions
from turnkeeper.store.run.transitions import locked
from turnkeeper.store.turn import turns
from turnkeeper.store.turn.claims import Claim
from turnkeeper.store.waits import requests
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.steps.recording import Recording
from turnkeeper_workers.testing.stepper import Stepper

Crash = Literal["never", "before", "after"]
Report = dict[str, Any]


@dataclass
class Subject:
    agents: Mapping[str, AgentConfig]
    name: str
    prompt: Prompt
    options: StartOptions
    results: Mapping[str, Any]
    folder: Path

    def supplied(self, tool: str) -> Any:
        if tool not in self.results:
            raise InvalidInput(
                f'The call of "{tool}" is deferred. Give its result: crash_test(..., results={{"{tool}": ...}})'
            )
        return self.results[tool]


def in_a_fork(work: Callable[[], object]) -> bool:
    """Returns whether the fork was killed."""
    sys.stdout.flush()
    sys.stderr.flush()
    if (pid := os.fork()) == 0:
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    try:
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except BaseException:
        os.kill(pid, signal.SIGKILL)
        raise
    if code not in (0, -signal.SIGKILL):
        raise TurnkeeperError(f"The process that ran the agent ended with code {code}. Its error is on standard error.")
    return code != 0


def plain_run(subject: Subject, trial: str) -> Report | None:
    """None if there can be no run without Turnkeeper, as when a tool waits."""
    config, recording = subject.agents[subject.name], Recording(subject.folder, trial)

    async def run() -> Report | None:
        try:
            return await config.adapter.plain_run(config, subject.prompt, subject.options, subject.supplied, recording)
        except TurnkeeperError:
            return None
        except Exception as error:
            return {"error": str(RunError.of(error))}

    report = subject.folder / f"{trial}.json"
    in_a_fork(lambda: report.write_text(dumps(asyncio.run(run()))))
    return json.loads(report.read_text())  # type: ignore[no-any-return]


class DurableRun:
    """With `fresh`, each turn has a new process. `crash` kills it once at each write that a turn makes."""

    def __init__(self, subject: Subject, trial: str, fresh: bool, crash: Crash) -> None:
        self.kills = 0
        self._subject, self._trial, self._fresh, self._crash = subject, trial, fresh, crash
        self._settings = Settings(database_url=None, redis_url=None, home=subject.folder / f"{trial}-home")

    def play(self) -> Report:
        with Client(self._settings) as client:
            run = client.start(self._subject.name, self._subject.prompt, **self._subject.options)
            while not run.status.ended:
                self.kills += in_a_fork(lambda: self._work(run.id))
                if (refusal := self._subject.folder / "refusal").exists():
                    raise InvalidInput(refusal.read_text())
                run.refresh()
            adapter = self._subject.agents[self._subject.name].adapter
            return {"error": str(run.error)} if run.error else adapter.report(run)

    def _work(self, run_id: str) -> None:
        logging.getLogger("turnkeeper").setLevel(logging.ERROR)
        subject, client = self._subject, Client(self._settings)
        stepper = Stepper(subject.agents.values(), self._settings, recording=Recording(subject.folder, self._trial))
        if self._crash != "never":
            turns.save = self._dying(turns.save)
        try:
            while not (run := client.get(run_id)).status.ended:
                if stepper.step():
                    self._answer_all(client)
                    if self._fresh:
                        return
                elif not self._answer_all(client):
                    raise InvalidInput(f"The run cannot go on. {run.reason} Are all its children's agents in `agents`?")
        except InvalidInput as error:
            (subject.folder / "refusal").write_text(str(error))

    def _dying(self, save: Any) -> Any:
        """Each write is fatal once, except where it would leave an unsafe call in doubt."""

        def die_at(database: Any, claim: Claim, number: int, changes: turns.Changes) -> None:
            what = (claim.id, claim.step, changes.turns, sorted(changes.records) if changes.turns is None else None)
            marks = [self._settings.home / digest(ascii((what, state))) for state in ("", "started")]
            entries = [json.loads(body) for name, body in changes.records.items() if name.startswith("call/")]
            if intent := any("starts" in entry and "result" not in entry for entry in entries):
                marks[1].touch()
            spared = (
                intent
                or marks[0].exists()
                or (changes.drafting and not changes.records)
                or (self._crash == "before" and marks[1].exists())
            )
            if spared or self._crash == "after":
                save(database, claim, number, changes)
            if not spared:
                marks[0].touch()
                os.kill(os.getpid(), signal.SIGKILL)

        return die_at

    def _answer_all(self, client: Client) -> bool:
        """Approve, supply, and let all time pass at once."""
        runs = [run for status in (Status.WAITING, Status.BLOCKED) for run in client.list(status=status, limit=10_000)]
        asked = [
            (run, each)
            for run in runs
            for each in run.waiting_for
            if each.run_id == run.id and each.kind not in ("child", "budget")
        ]
        for run, request in asked:
            self._answer(client, run, request)
        return bool(asked)

    def _answer(self, client: Client, run: Run, request: Request) -> None:
        if request.kind in ("approval", "unsafe_call"):
            run.approve(request=request.id)
        elif request.kind == "external":
            run.supply(self._subject.supplied(request.model_dump()["tool"]), request=request.id)
        else:
            with client._database.transaction() as connection, locked(connection, run.id) as row:
                requests.answer(row, request.model_dump(), "timeout")

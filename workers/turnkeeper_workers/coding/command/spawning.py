"""Sets up a spool and starts its supervisor."""

from __future__ import annotations

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from turnkeeper import spool
from turnkeeper.spool import Spool
from turnkeeper_workers.coding.command.order import CommandOrder
from turnkeeper_workers.coding.command.presets import PRESETS
from turnkeeper_workers.coding.command.presets.protocol import Invocation, Task
from turnkeeper_workers.coding.host import Host


class CannotStart(Exception):
    pass


def spawn(host: Host, run_id: str, order: CommandOrder) -> None:
    """Returns when the spool has the identity of a process that waits for its release."""
    where = host.spool(run_id)
    for folder in (where.requests, where.replies, where.folder / "bin"):
        folder.mkdir(parents=True, exist_ok=True)
    with where.lock.open("a") as lock:
        try:
            # The supervisor inherits it, so that there is no moment at which it lives and seems not to.
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        if where.go.exists():
            return
        for stale in (where.identity, where.exit):
            stale.unlink(missing_ok=True)
        environment = host.environment(order.withheld)
        if token := host.token(order.token):
            environment[order.token[-1]] = token  # Not among the instructions, which are a file.
        spool.put(where.order, _instructions(host, run_id, order, environment))
        with (where.folder / "supervisor.log").open("wb") as errors:
            subprocess.run(
                [sys.executable, "-P", "-m", "turnkeeper_workers.coding.command.supervisor", where.folder],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                check=False,
            )
    if not where.identity.exists():
        raise CannotStart(f"Its supervisor did not start: {Path(errors.name).read_text(errors='replace')[-500:]}")


def _instructions(host: Host, run_id: str, order: CommandOrder, environment: dict[str, str]) -> dict[str, object]:
    where, folder, invocation = host.spool(run_id), Path(order.folder), _invocation(order)
    env = {"PWD": order.folder} | invocation.env | order.env | {"TURNKEEPER_RUN_ID": run_id}
    env["PATH"] = os.pathsep.join([_shim(where), env.get("PATH", environment.get("PATH", os.defpath))])
    argv = invocation.argv
    if not shutil.which(folder / argv[0] if "/" in argv[0] else argv[0], path=env["PATH"]):
        raise CannotStart(
            f"There is no program {argv[0]} to run on the host {host.id}. Install it, or correct its name"
        )
    outside = {spool.VARIABLE: str(where.folder)}
    if order.sandbox:
        scratch, state = where.folder / "tmp", where.folder / "state"
        shutil.rmtree(state, ignore_errors=True)
        for each in (scratch, state):
            each.mkdir(exist_ok=True)
        env["TMPDIR"] = str(scratch)
        if order.agent and order.agent.preset:
            env |= PRESETS[order.agent.preset].move_state(state, environment)
        sandbox = order.sandbox.widened(readable=[where.folder], writable=[where.requests, scratch, state])
        sandbox.prove(folder, environment)
        argv = sandbox.wrap(argv, folder, env)
    return {
        "host": host.id,
        "argv": argv,
        "folder": order.folder,
        "env": outside if order.sandbox else env | outside,
        "secrets": env,
        "stdin": invocation.stdin,
        "interrupt": invocation.interrupt,
        "preset": order.agent and order.agent.preset,
        "timeout": min(order.timeout, order.budget_seconds or order.timeout),
        "stall": order.stall,
        "grace": host.settings.grace_seconds,
    }


def _invocation(order: CommandOrder) -> Invocation:
    if (agent := order.agent) is None:
        return Invocation(order.argv or [], "")
    if agent.preset is None:
        asked = {"TURNKEEPER_MODEL": agent.model, "TURNKEEPER_EFFORT": agent.effort}
        return Invocation(order.argv or [], agent.prompt, {name: value for name, value in asked.items() if value})
    program = shlex.split(order.command) if isinstance(order.command, str) else order.command
    task = Task(agent.prompt, program, agent.args, agent.model, agent.effort, agent.read_only, bool(order.sandbox))
    return PRESETS[agent.preset].invoke(task)


def _shim(where: Spool) -> str:
    """A folder with `turnkeeper` alone. The worker's own would put its Python before the repository's."""
    path = where.folder / "bin" / "turnkeeper"
    path.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m turnkeeper_ops "$@"\n')
    path.chmod(0o755)
    return str(path.parent)

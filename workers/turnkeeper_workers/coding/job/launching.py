"""Starts a stage's command or agent, as a child of the job."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from turnkeeper import budget, queues, starts
from turnkeeper.encoding import dumps
from turnkeeper.plans.orders import integration_of
from turnkeeper.plans.schema import Repair, Stage
from turnkeeper.plans.states import Activity, Launch
from turnkeeper.starts import NewRun
from turnkeeper_workers.coding.command.order import DEFAULT_TIMEOUT, Assignment, CommandOrder, command_run
from turnkeeper_workers.coding.job import messages
from turnkeeper_workers.coding.job.context import Blocked, JobTurn
from turnkeeper_workers.engine.fleet import Want
from turnkeeper_workers.engine.outcomes import Outcome, OverBudget, Wait
from turnkeeper_workers.engine.turn import actions

_FIRST_COOLDOWN, _LONGEST_COOLDOWN = 60, 900


def command(job: JobTurn, activity: Activity, stage: Stage, words: str | list[str], **notes: Any) -> Outcome:
    order = _order(job, activity, stage).model_copy(update={"command": words})
    if order.budget_seconds is not None and order.budget_seconds <= 0:
        return OverBudget(budget.FOR_A_COMMAND)
    return _start(job, activity, stage, command_run(_name(job, activity, stage), order, _queue(job)), **notes)


def agent(job: JobTurn, activity: Activity, stage: Stage, asked: Stage | Repair, prompt: str) -> Outcome:
    """Launch the first of the agents that is free, once the attempt has been counted."""
    state, known = job.state, job.order.agents
    names = asked.agent or stage.review or []
    for name in names:
        if name not in known and name not in job.host.agents:
            raise Blocked(f'The worker on its host, {job.host.id}, has no agent "{name}". Give it that agent\'s source')
    wants = [
        Want(f"agent:{name}", *((it.max_parallel, it.hours) if (it := known.get(name)) else [None])) for name in names
    ]
    if (slot := job.fleet.hold(*wants)) is None:
        return Wait()
    if not job.fleet.may_launch(state.launches + 1):
        return OverBudget(budget.FOR_AN_ATTEMPT)
    state.launches += 1
    name, order = slot.removeprefix("agent:"), _order(job, activity, stage)
    prompt += messages.for_a_prompt(job, is_read=activity != "review")
    assignment = Assignment(
        name=name, prompt=prompt, model=asked.model, effort=asked.effort, read_only=activity == "review"
    )
    if name in known:
        new = command_run(_name(job, activity, stage), _for_a_command_line(job, order, assignment), _queue(job))
    else:
        new = _registered_agent(job, order, assignment)
    job.changes.actions.append(actions.hand_over(slot, new.id))
    return _start(job, activity, stage, new, agent=name)


def await_child(job: JobTurn, launch: Launch) -> Wait:
    if launch.activity == "until":
        job.wait_for("until", stage=job.state.stage)
    # A pause lets a stage finish, but a review costs little to give again.
    return job.wait_for("child", launch.child[-10:], child_id=launch.child, yields=launch.activity == "review")


def variables(job: JobTurn, stage: Stage) -> dict[str, str]:
    order, state, workspace = job.order, job.state, job.workspace
    is_shared = order.repo.cache and state.set_up < len(order.repo.setup)  # Other tickets get a copy of what it makes.
    item = None if is_shared else order.item or order.items.get(stage.name)
    return {
        "TURNKEEPER_ITEM": item.text.encode(errors="replace").decode() if item else "",
        "TURNKEEPER_ITEM_KEY": item.key.encode(errors="replace").decode() if item else "",
        "TURNKEEPER_COMMIT": job.saved.head,
        "TURNKEEPER_BRANCH": state.branch or "",
        "TURNKEEPER_PULL_REQUEST": state.pull_request or "",
        "TURNKEEPER_JOB": order.name,
        "TURNKEEPER_JOB_ID": job.id,
        "TURNKEEPER_STAGE": stage.name,
        "TURNKEEPER_INPUT": order.input,
        "TURNKEEPER_BASE": job.state.base or "",
        "TURNKEEPER_NEEDS": dumps(order.needs),
        "TURNKEEPER_PLAN_FOLDER": order.folder,
        "TURNKEEPER_REPOS": str(workspace.folder.parent),
        "TURNKEEPER_CHECKPOINTS": order.repo.checkpoints_url,
        "TURNKEEPER_INTEGRATION": integration_of(job.id, order.repo, job.state.attempt).ref,
    }


def environment(job: JobTurn, stage: Stage) -> dict[str, str]:
    cache = {"XDG_CACHE_HOME": str(job.workspace.cache)} if job.order.job.sandbox else {}
    return cache | job.order.job.env | stage.env | variables(job, stage)


def _start(job: JobTurn, activity: Activity, stage: Stage, new: NewRun, **notes: Any) -> Wait:
    job.state.launch = launch = Launch(child=new.id, activity=activity, **notes)
    job.state.questions, job.state.answered = {}, {}
    job.changes.children.append((new, False))
    if not job.state.polling_since:
        job.emit("stage.started", stage=stage.name, activity=activity, child_id=new.id, agent=launch.agent)
    return await_child(job, launch)


def _for_a_command_line(job: JobTurn, order: CommandOrder, asked: Assignment) -> CommandOrder:
    spec = job.order.agents[asked.name]
    asked.preset, asked.args = spec.preset, spec.args
    asked.model, asked.effort = asked.model or spec.model, asked.effort or spec.effort
    asked.cooldown = min(_FIRST_COOLDOWN * 2 ** min(job.state.limited, 10), _LONGEST_COOLDOWN)
    return order.model_copy(update={"command": spec.command, "env": spec.env | order.env, "agent": asked})


def _registered_agent(job: JobTurn, order: CommandOrder, asked: Assignment) -> NewRun:
    settings: Any = {"thinking": asked.effort} if asked.effort else None
    new = starts.agent_run(asked.name, asked.prompt, model=asked.model, model_settings=settings, deadline=order.timeout)
    workspace = {
        "commands": order.model_dump(mode="json", exclude_defaults=True, exclude={"blocks_if_lost"}),
        "queue": _queue(job),
        "read_only": asked.read_only,
        "verdict": str(job.workspace.verdict_of(new.id)),
    }
    records = {"input": dumps(json.loads(new.records["input"]) | {"workspace": workspace})}
    return replace(new, records=records, queue=queues.on_host(queues.of_agent(asked.name), job.host.id))


def _order(job: JobTurn, activity: Activity, stage: Stage) -> CommandOrder:
    order, workspace = job.order, job.workspace
    sandbox = workspace.sandbox(network=order.job.network and stage.network, read_only=activity == "review")
    # Set-up in a workspace that is built again would run what an agent has written.
    is_untouched = activity == "setup" and job.saved.commit == job.state.base
    needs_it = is_untouched or activity == "until" or (stage.token and activity != "repair")
    return CommandOrder(
        folder=str(workspace.folder),
        env=environment(job, stage),
        withheld=order.withheld,
        token=order.repo.forge.variables if order.repo.forge and needs_it and not order.is_attached else [],
        timeout=stage.timeout or DEFAULT_TIMEOUT,
        budget_seconds=job.fleet.time_left(),
        stall=stage.stall,
        sandbox=sandbox,
        blocks_if_lost=order.interrupted == "block",
    )


def _name(job: JobTurn, activity: Activity, stage: Stage) -> str:
    return f"{job.order.name}/{stage.name}" + f"/{activity}" * (activity in ("check", "repair", "test"))


def _queue(job: JobTurn) -> str:
    return queues.on_host(job.turn.run.queue, job.host.id)

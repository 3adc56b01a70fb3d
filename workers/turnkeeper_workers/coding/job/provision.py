"""Gives a job its host and its workspace, and another of each when those are lost."""

from __future__ import annotations

import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

from turnkeeper import queues
from turnkeeper.plans import addresses
from turnkeeper.plans.orders import Target
from turnkeeper_workers.coding.git.mirror import Mirror
from turnkeeper_workers.coding.git.program import Git, GitError
from turnkeeper_workers.coding.git.workspace import Workspace
from turnkeeper_workers.coding.job import interruptions, setup_cache, snapshots
from turnkeeper_workers.coding.job.context import Blocked, JobTurn
from turnkeeper_workers.engine.outcomes import NextTurn, Outcome
from turnkeeper_workers.engine.turn import actions


def choose_a_host(job: JobTurn) -> Outcome | None:
    state, run, host = job.state, job.turn.run, job.host
    if run.pinned and state.host == host.id:
        return None
    urls = [job.order.repo.url, *(each.url for each in job.order.siblings.values())]
    if not set(urls) <= set(host.repos):
        if not (others := [each for each in job.fleet.hosts_with([*map(addresses.queue, urls)]) if each != host.id]):
            raise Blocked(
                f"It reads several repositories, and no worker allows them all. Start one for {', '.join(urls)}"
            )
        job.changes.actions.append(actions.route(queues.on_host(run.queue, random.choice(others)), pinned=True))
        return NextTurn()
    state.host, state.build = host.id, state.build + 1
    job.changes.actions.append(actions.route(queues.on_host(run.queue, host.id), pinned=True))
    if state.launch:
        interruptions.lose_with_the_workspace(job)
    job.store()  # From here on, a cancel is followed by a turn on this host.
    return None


def provide_a_workspace(job: JobTurn) -> None:
    state, workspace = job.state, job.workspace
    if workspace.build == state.build:
        return
    if state.saved is None:
        _pin_the_base(job)
    siblings = job.siblings()
    for name, (mirror, commit) in siblings.items():
        _obtain(mirror, commit, job.order.siblings[name].source)
    _obtain(job.mirror, state.onto or job.saved.head, job.target)
    if state.ref:
        _obtain(job.mirror, job.saved.commit, Target(url=job.order.repo.checkpoints_url, ref=state.ref))
    if superseded := Workspace.found(job.host, job.id):
        with suppress(GitError):
            snapshots.set_aside(job, *superseded.rescue())

    git = workspace.create(f"turnkeeper/{re.sub('[ .]', '-', job.order.name)}", job.saved, siblings)
    _copy_in(job, git)
    workspace.show_as_origin(job.target, state.onto or job.saved.head)
    state.set_up, state.tampered = 0, []
    if source := setup_cache.restore(job):
        workspace.accept_set_up(job.saved)
        state.set_up = len(job.order.repo.setup)
        job.record("setup", cache="hit", run_id=source)
    job.emit("workspace.built", host=job.host.id, path=str(workspace.folder), commit=job.saved.commit)
    job.store()  # Before it counts as built, or a crash could skip its set-up.
    workspace.finish(state.build, job.order.repo.copy_in)


def _pin_the_base(job: JobTurn) -> None:
    state, order = job.state, job.order
    state.target = state.target or order.target or job.mirror.branch(order.repo.into)
    tip = job.mirror.fetch(state.target)
    state.base = state.onto = order.commit or tip
    state.saved = job.mirror.snapshot_of(state.base)
    snapshots.store_diffs(job)  # Those of an earlier try go.
    for name, each in order.siblings.items():
        state.siblings[name] = each.commit or Mirror(job.host, each.url, forge=each.forge).fetch(each.source)
    job.store()


def _obtain(mirror: Mirror, commit: str, source: Target) -> None:
    if not mirror.has(commit):
        mirror.fetch(source)


def _copy_in(job: JobTurn, git: Git) -> None:
    repo, top = job.order.repo, job.workspace.folder
    origin = Path(repo.url if addresses.is_path(repo.url) else job.order.folder)
    for name in repo.copy_in:
        source, copy = origin / name, top / name
        if not source.exists():
            raise Blocked(f"{source} is to be copied in, and the host {job.host.id} has no such file. Put it there")
        if copy.resolve() != copy or git("--literal-pathspecs", "ls-files", "--", name):
            raise Blocked(f"{name} is to be copied in, but git tracks it or it is behind a link. Untrack it")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copytree(source, copy, dirs_exist_ok=True) if source.is_dir() else shutil.copy(source, copy)

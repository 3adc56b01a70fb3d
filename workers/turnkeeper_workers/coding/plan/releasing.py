"""Lands a plan's integration branches. Several repositories cannot move as one, so all are checked first."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from turnkeeper import queues
from turnkeeper.encoding import dumps
from turnkeeper.plans.states import OF_A_REPO, Landing, RepoDiff
from turnkeeper_workers.coding.git import diffs, errors
from turnkeeper_workers.coding.git import landing as branch
from turnkeeper_workers.coding.git.listing import listed
from turnkeeper_workers.coding.git.mirror import Conflict, Mirror
from turnkeeper_workers.coding.git.program import GitError
from turnkeeper_workers.coding.plan import accepting, results
from turnkeeper_workers.coding.plan.context import PlanTurn
from turnkeeper_workers.engine.outcomes import Block, CleanedUp, Complete, Outcome, Retry, Wait
from turnkeeper_workers.engine.turn import actions


def combine(run: PlanTurn) -> Outcome:
    """What is accepted has to be what lands, so each integration branch first takes in its target."""
    return _visit(run, _combine) or run.enter("accept")


def verify(run: PlanTurn) -> Outcome:
    return _visit(run, _verify) or run.enter("land")


def land(run: PlanTurn) -> Outcome:
    return _visit(run, _land) or Complete(results.summary(run))


def in_doubt(run: PlanTurn) -> dict[str, Landing]:
    """By repository, the landings that may have happened."""
    places = run.state.places.items()
    return {
        name: it.landing for name, it in places if it.landing and it.landing.recorded and it.landed != it.landing.new
    }


def after_a_cancel(run: PlanTurn) -> Outcome:
    for name, landing in in_doubt(run).items():
        if run.plan.repos[name].url in run.host.repos:
            mirror = run.mirror(name)
            if branch.has_landed(mirror, mirror.fetch(run.state.places[name].into), landing):
                _note_landed(run, name, landing)
    return CleanedUp(results.summary(run))


def _visit(run: PlanTurn, action: Callable[[PlanTurn, str, Mirror], Outcome | None]) -> Outcome | None:
    try:
        return run.visit_each_repo(partial(action, run))
    except branch.Refused as obstacle:
        return _block(run, str(obstacle))
    except GitError as error:
        outcome = errors.outcome_of(error, run.turn)
        return outcome if isinstance(outcome, Retry) else _block(run, f"{error}. Mend the cause")


def _combine(run: PlanTurn, name: str, mirror: Mirror) -> None:
    place, integration = run.state.places[name], run.target(name)
    old, tip = mirror.fetch(place.into), mirror.fetch(integration)
    if place.landing and branch.has_landed(mirror, old, place.landing):
        _note_landed(run, name, place.landing)
    known = place.landing.old if place.landing else place.base
    if not mirror.contains(old, known) and mirror.contains(tip, known):
        raise branch.Refused(
            f'In "{name}", {place.into} no longer has {known[:12]}, and the plan\'s work would bring it back. '
            f"Restore that commit, or rebase {integration.ref} of {integration.url} without it"
        )
    new = mirror.combine(old, tip, f"Merge {run.plan.name}\n\nTurnkeeper-Plan: {run.id}\n")
    if isinstance(new, Conflict):
        raise branch.Refused(
            f'In "{name}", {place.into} has moved and conflicts with the plan\'s work in {listed(new.files)}. '
            f"Fetch {integration.ref} from {integration.url}, merge {place.into} into it and push it back"
        )
    if new != tip:
        mirror.push(new, integration, old=tip)
    place.landing, place.tree = Landing(old=old, new=new), mirror.tree(new)
    if new != old or not place.landed:
        text = diffs.without_secrets(diffs.between(mirror.git, f"{old}..{new}", diffs.FOR_A_PERSON))
        shown = RepoDiff(repo=name, into=str(place.into), old=old, new=new, diff=text)
        run.changes.records[OF_A_REPO + name] = dumps(shown.model_dump())


def _verify(run: PlanTurn, name: str, mirror: Mirror) -> Outcome | None:
    place = run.state.places[name]
    assert place.landing
    if (mirror.fetch(place.into), mirror.fetch(run.target(name))) != (place.landing.old, place.landing.new):
        return run.enter("combine")
    if changed := accepting.changed_outside(run, name, mirror):
        return accepting.rejection(run, f"These inputs have changed since they were checked: {listed(changed)}.")
    for job in results.integrated_tickets(run, name):
        if taken := run.fleet.take_ticket(run.order.ticket(job) or "", job, run.id):
            return accepting.rejection(run, f'Run {taken.plan_id} has taken the ticket "{job}" meanwhile.')
    if place.landing.new != place.landing.old:
        branch.check(mirror, place.into, place.landing)
    return None


def _land(run: PlanTurn, name: str, mirror: Mirror) -> Outcome | None:
    place = run.state.places[name]
    landing = place.landing
    assert landing
    if landing.new == landing.old:
        return None
    if not run.fleet.hold(branch.lock(place.into)):
        return Wait()
    has_landed = branch.has_landed(mirror, mirror.fetch(place.into), landing)
    if not has_landed:
        mirror.fetch(run.target(name))  # Another host may have combined it.
        branch.check(mirror, place.into, landing)
        landing.recorded = True
        run.emit("merge.recorded", repo=name, into=str(place.into), old=landing.old, new=landing.new)
        # Pinned, it has a turn after a cancel, in which to find out whether the branch has moved.
        here = queues.on_host(run.turn.run.queue, run.host.id)
        run.changes.actions += [actions.unless_cancelled, actions.route(here, pinned=True)]
        run.store()
        has_landed = branch.land(mirror, place.into, landing)
    run.changes.actions.append(actions.release("merge:"))
    if has_landed:
        _note_landed(run, name, landing)
        run.store()
        return None
    if any(each.landed for each in run.state.places.values()):
        raise branch.Refused(f'In "{name}", {place.into} moved after it was checked. To accept it anew, look at it')
    return run.enter("combine")


def _note_landed(run: PlanTurn, name: str, landing: Landing) -> None:
    place = run.state.places[name]
    if place.landed != landing.new:
        place.landed = landing.new
        results.finish_tickets(run, name)
        run.emit("merge.landed", repo=name, into=str(place.into), old=landing.old, new=landing.new, by=None)


def _block(run: PlanTurn, obstacle: str) -> Block:
    run.enter("combine")  # By the time that it is resumed, anything may have moved.
    return Block(f"{run.landed} {obstacle}, then: turnkeeper resume {run.id}")

"""The routes that steer runs and answer their requests. Whoever decides is recorded by their token's name."""

from typing import Any, cast

from turnkeeper import InvalidInput, RunInfo
from turnkeeper.store.run.filters import Filter
from turnkeeper_ops.web.api import guard, shapes, start_permissions
from turnkeeper_ops.web.api.shapes import Key, RunId
from turnkeeper_ops.web.caller import Admin, Approver, Caller, Starter

router = guard.router("Steering")


@router.post("/runs/{id}/cancel")
def cancel_run(caller: Starter, id: RunId) -> shapes.Ids:
    """End the run and its descendants, each once its turn in flight has been stopped."""
    return shapes.Ids(ids=caller.client.cancel(caller.visible(id), by=caller.token.name))


@router.post("/runs/{id}/pause")
def pause_run(caller: Starter, id: RunId) -> RunInfo:
    """Let the turn in flight finish, and start no other."""
    return caller.client.pause(caller.visible(id), by=caller.token.name)


@router.post("/runs/{id}/resume")
def resume_run(caller: Starter, id: RunId, body: shapes.Resume | None = None) -> RunInfo:
    """Let a paused or blocked run go on, with another budget if one is given."""
    return caller.resume(id, _given(body).get("budget"))


@router.post("/runs/{id}/retry")
def retry_run(caller: Starter, id: RunId, body: shapes.Retry | None = None) -> RunInfo:
    """Go on from the turn at which the run failed or was cancelled."""
    return caller.client.retry(caller.visible(id), by=caller.token.name, **_given(body))


@router.post("/runs/{id}/send")
def send_message(caller: Starter, id: RunId, body: shapes.Send, key: Key = None) -> RunInfo:
    """Steer the run at its next turn, or answer its wait for a message."""
    start_permissions.vet(caller, {"prompt": body.text})
    return caller.client.send(caller.visible(id), by=caller.token.name, key=key, **body.given())


@router.post("/runs/{id}/approve")
def approve_request(caller: Approver, id: RunId, body: shapes.Approve | None = None) -> RunInfo:
    """Let a call or a stage go ahead. The request may be a descendant's."""
    return caller.client.approve(caller.visible(id), by=caller.token.name, **_given(body))


@router.post("/runs/{id}/deny")
def deny_request(caller: Approver, id: RunId, body: shapes.Deny | None = None) -> RunInfo:
    """Refuse a call or a stage. A model is told the reason."""
    return caller.client.deny(caller.visible(id), by=caller.token.name, **_given(body))


@router.post("/runs/{id}/supply")
def supply_result(caller: Approver, id: RunId, body: shapes.Supply) -> RunInfo:
    """Give the result of a call that was made outside the run."""
    return caller.client.supply(caller.visible(id), body.result, request=body.request, by=caller.token.name)


@router.post("/runs/{id}/merge")
def merge_job(caller: Admin, id: RunId) -> RunInfo:
    """Land a job as its workspace stands, skipping its checks and approvals. Answers with the job."""
    return caller.client.merge(caller.visible(id), by=caller.token.name)


@router.post("/runs/{id}/rework")
def rework_job(caller: Admin, id: RunId, body: shapes.Rework) -> RunInfo:
    """Send a job's work back to its agent with a note. Answers with the job."""
    return caller.client.rework(caller.visible(id), body.note, by=caller.token.name)


@router.post("/runs/{id}/skip")
def skip_job(caller: Admin, id: RunId, body: shapes.Skip | None = None) -> RunInfo:
    """Have a plan go on without a job. Answers with the plan."""
    return caller.client.skip(caller.visible(id), by=caller.token.name, **_given(body))


@router.post("/bulk/cancel")
def cancel_runs(caller: Admin, body: shapes.Selection) -> shapes.Ids:
    """Cancel every live run that the filters pick."""
    return shapes.Ids(ids=caller.client.cancel_all(by=caller.token.name, **_selected(caller, body)))


@router.post("/bulk/retry")
def retry_runs(caller: Admin, body: shapes.Selection) -> shapes.Ids:
    """Retry every run that the filters pick: the failed ones, unless `status` says cancelled."""
    return shapes.Ids(ids=caller.client.retry_all(by=caller.token.name, **_selected(caller, body)))


def _given(body: shapes.Body | None) -> dict[str, Any]:
    return body.given() if body else {}


def _selected(caller: Caller, body: shapes.Selection) -> Filter:
    """A filter that is empty by mistake must not pick every run."""
    if not (wanted := body.given()) or not all(wanted.values()):
        raise InvalidInput("Give at least one filter, and none that is empty. `status` alone picks all that have it.")
    return caller.narrowed(cast(Filter, wanted))

"""What the forms do. Each needs the scope that its twin in the API does, and goes back to the page that it is on."""

from typing import Any

from fastapi import Request, Response
from pydantic_core import from_json

from turnkeeper import InvalidInput
from turnkeeper.store.fleet import dispatch, limits
from turnkeeper_ops.web.caller import Admin, Approver, FleetAdmin, Starter
from turnkeeper_ops.web.dashboard import guard
from turnkeeper_ops.web.dashboard.guard import Form

router = guard.router()


@router.post("/runs/{id}/cancel")
def cancel(request: Request, caller: Starter, id: str, form: Form) -> Response:
    caller.client.cancel(caller.visible(id), by=caller.token.name)
    return _back(request, form)


@router.post("/runs/{id}/pause")
def pause(request: Request, caller: Starter, id: str, form: Form) -> Response:
    caller.client.pause(caller.visible(id), by=caller.token.name)
    return _back(request, form)


@router.post("/runs/{id}/resume")
def resume(request: Request, caller: Starter, id: str, form: Form) -> Response:
    amount = form.get("amount", "").strip()
    budget: Any = {form["measure"]: None if amount.lower() == "none" else amount} if "measure" in form else None
    caller.resume(id, budget)
    return _back(request, form)


@router.post("/runs/{id}/retry")
def retry(request: Request, caller: Starter, id: str, form: Form) -> Response:
    caller.client.retry(caller.visible(id), keep_work="keep_work" in form, by=caller.token.name)
    return _back(request, form)


@router.post("/runs/{id}/send")
def send(request: Request, caller: Starter, id: str, form: Form) -> Response:
    by = caller.token.name
    caller.client.send(caller.visible(id), form.get("text"), end="end" in form, request=form.get("request"), by=by)
    return _back(request, form)


@router.post("/runs/{id}/approve")
def approve(request: Request, caller: Approver, id: str, form: Form) -> Response:
    run_id, args = caller.visible(id), _json(form, "args") if "edited" in form else None
    if "edited" in form and args is None:
        raise InvalidInput("The arguments must be a JSON object with all of the call's arguments by name.")
    caller.client.approve(run_id, request=form.get("request"), args=args, by=caller.token.name)
    return _back(request, form)


@router.post("/runs/{id}/deny")
def deny(request: Request, caller: Approver, id: str, form: Form) -> Response:
    caller.client.deny(caller.visible(id), form.get("reason"), request=form.get("request"), by=caller.token.name)
    return _back(request, form)


@router.post("/runs/{id}/supply")
def supply(request: Request, caller: Approver, id: str, form: Form) -> Response:
    caller.client.supply(caller.visible(id), _json(form, "result"), request=form.get("request"), by=caller.token.name)
    return _back(request, form)


@router.post("/runs/{id}/merge")
def merge(request: Request, caller: Admin, id: str, form: Form) -> Response:
    caller.client.merge(caller.visible(id), by=caller.token.name)
    return _back(request, form)


@router.post("/runs/{id}/rework")
def rework(request: Request, caller: Admin, id: str, form: Form) -> Response:
    caller.client.rework(caller.visible(id), form.get("note", ""), by=caller.token.name)
    return _back(request, form)


@router.post("/runs/{id}/skip")
def skip(request: Request, caller: Admin, id: str, form: Form) -> Response:
    caller.client.skip(caller.visible(id), form.get("job"), reason=form.get("reason"), by=caller.token.name)
    return _back(request, form)


@router.post("/limits")
def set_limit(request: Request, caller: FleetAdmin, form: Form) -> Response:
    """A field that is left empty keeps its rule, unless the form has shown the rules."""
    subject, rules = form.get("subject", "").strip(), dict[str, Any]()
    for name in ("concurrency", "rate", "hours"):
        if name in form or "shown" in form:
            rules[name] = _json(form, name) if name == "concurrency" and name in form else form.get(name)
    if "lift" in form:
        caller.client.set_limit(form["lift"])
    elif rules:
        with dispatch.changing_limit(caller.service.database, subject) as connection:
            limits.amend(connection, subject, rules)
    else:
        raise InvalidInput("Give at least one of the three rules.")
    return _back(request, form)


def _back(request: Request, form: dict[str, str]) -> Response:
    return guard.go_to(request, form.get("next"))


def _json(form: dict[str, str], name: str) -> Any:
    try:
        return from_json(form.get(name, ""), allow_inf_nan=False)
    except ValueError as error:
        raise InvalidInput(f'The field "{name}" is not JSON: {error}. A text needs its quotes: "done"') from None

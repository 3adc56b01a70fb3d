"""Who is asking, and what they may see. Both the API and the dashboard reach runs only through this."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import sqlalchemy as sa
from fastapi import Depends, Request, Security
from fastapi.security import HTTPBearer, SecurityScopes

from turnkeeper import Client, RunInfo, RunNotFound, StoreUnavailable
from turnkeeper.starts import parse_id
from turnkeeper.store.fleet.tokens import Scope, Token
from turnkeeper.store.run import filters, runs
from turnkeeper.store.run.filters import Filter
from turnkeeper_ops.web import veil
from turnkeeper_ops.web.refusals import Refusal
from turnkeeper_ops.web.service import Service

T = TypeVar("T")
LookUp = Callable[[sa.Connection], Token | None]


@dataclass(frozen=True)
class Caller:
    token: Token
    service: Service
    look_up: LookUp

    @classmethod
    def find(cls, service: Service, look_up: LookUp) -> Caller | None:
        with service.database.connect() as connection:
            token = look_up(connection)
        return cls(token, service, look_up) if token else None

    @property
    def client(self) -> Client:
        return self.service.client

    def require(self, scope: str) -> None:
        if not self.token.allows(scope):
            raise Refusal(
                403,
                "forbidden",
                f'This needs the scope "{scope}", and the token "{self.token.name}" has {", ".join(self.token.scopes)}.'
                f" Make another: turnkeeper token create NAME --scope {scope}",
            )

    def require_no_tenant(self) -> None:
        if self.token.tenant is not None:
            raise Refusal(
                403, "forbidden", "This reaches beyond one tenant, so it needs a token that is not bound to one."
            )

    def resume(self, run_id: str, budget: Any) -> RunInfo:
        """A tenant's own token may not lift what an operator has set."""
        run_id = self.visible(run_id)
        if budget and self.token.tenant is not None:
            self.require(Scope.ADMIN)
        return self.client.resume(run_id, budget=budget, by=self.token.name)

    def visible(self, run_id: str) -> str:
        """The id in its usual form. Another tenant's run is refused in the same words as one that does not exist."""
        run_id = parse_id(run_id)
        owner = {} if self.token.tenant is None else {"tenant": self.token.tenant}
        with self.service.database.connect() as connection:
            if not runs.exists(connection, run_id, **owner):
                raise RunNotFound(f"There is no run {run_id}.")
        return run_id

    def shown(self, value: T) -> T:
        return value if self.token.tenant is None else veil.hide(value)

    def tenant(self, asked: str | None) -> str | None:
        """The tenant that a start or a filter is for."""
        if self.token.tenant is not None and asked not in (None, self.token.tenant):
            raise Refusal(
                403, "forbidden", f'This token is bound to the tenant "{self.token.tenant}". Leave `tenant` out.'
            )
        return self.token.tenant or asked

    def narrowed(self, wanted: Filter) -> Filter:
        parent_id = wanted.get("parent_id")
        return wanted | {
            "tenant": self.tenant(wanted.get("tenant")),
            "parent_id": self.visible(parent_id) if parent_id else None,
        }

    def page(
        self, wanted: Filter, cursor: str | None, limit: int, *, only_roots: bool = False, among: Any = None
    ) -> tuple[list[RunInfo], str | None]:
        """Runs, newest first, and the cursor of the next page if there is one."""
        before = self.visible(cursor) if cursor else None
        alternatives = filters.alternatives(self.narrowed(wanted), only_roots=only_roots)
        alternatives = alternatives if among is None else [[*each, among] for each in alternatives]
        with self.service.database.connect() as connection:
            found = runs.find(connection, alternatives, before, limit + 1)
        return found[:limit], found[limit - 1].id if len(found) > limit else None

    async def is_still_welcome(self) -> bool:
        """For a stream, which can outlast its token. An outage revokes nothing, and reveals nothing either."""
        try:
            return await asyncio.to_thread(Caller.find, self.service, self.look_up) is not None
        except StoreUnavailable:
            return True


# Here only for the schema: a route's guard has found the caller before its body is read.
_BEARER = HTTPBearer(scheme_name="token", description="From `turnkeeper token create`.", auto_error=False)


async def _with_scope(request: Request, needed: SecurityScopes, _: Annotated[object, Depends(_BEARER)]) -> Caller:
    caller: Caller = request.state.caller
    for scope in needed.scopes:
        caller.require(scope)
    return caller


Reader = Annotated[Caller, Security(_with_scope, scopes=[Scope.READ.value])]
Starter = Annotated[Caller, Security(_with_scope, scopes=[Scope.START.value])]
Approver = Annotated[Caller, Security(_with_scope, scopes=[Scope.APPROVE.value])]
Admin = Annotated[Caller, Security(_with_scope, scopes=[Scope.ADMIN.value])]


async def _fleet_reader(caller: Reader) -> Caller:
    caller.require_no_tenant()
    return caller


async def _fleet_admin(caller: Admin) -> Caller:
    caller.require_no_tenant()
    return caller


FleetReader = Annotated[Caller, Depends(_fleet_reader)]
FleetAdmin = Annotated[Caller, Depends(_fleet_admin)]

"""`turnkeeper token`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated

import typer

from turnkeeper import InvalidInput, Settings, times
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import tokens
from turnkeeper.store.fleet.tokens import Scope, Token
from turnkeeper_ops.cli import options, output


class Action(StrEnum):
    CREATE = "create"
    LIST = "list"
    REVOKE = "revoke"


def token(
    action: Annotated[Action, typer.Argument(metavar="create|list|revoke")],
    subject: Annotated[
        str | None,
        typer.Argument(metavar="[NAME|ID]", help="A new token's name, which approvals record, or the id to revoke."),
    ] = None,
    scope: Annotated[
        list[str] | None, typer.Option(help="read, start, approve or admin; several with commas. [default: read]")
    ] = None,
    tenant: Annotated[str | None, typer.Option(help="Bind it to this tenant, whose runs alone it sees.")] = None,
    expires: Annotated[str | None, typer.Option(metavar="DURATION", help="Such as 90d. [default: never]")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Create, list or revoke tokens for the HTTP API and the dashboard."""
    if action != Action.CREATE and (scope or tenant is not None or expires is not None):
        raise InvalidInput("--scope, --tenant and --expires are for `turnkeeper token create`.")
    if action == Action.LIST:
        with Database(Settings()).connect() as connection:
            _write_tokens(tokens.current(connection), as_json)
    elif not subject:
        raise InvalidInput("Say which token: turnkeeper token create NAME, or turnkeeper token revoke ID.")
    elif action == Action.REVOKE:
        _revoke(subject, as_json)
    else:
        _create(subject, _scopes(scope or [Scope.READ]), tenant, times.optional_seconds(expires, "--expires"), as_json)


def _scopes(texts: list[str]) -> list[Scope]:
    names = [name.strip() for text in texts for name in text.split(",")]
    if wrong := [name for name in names if name not in tuple(Scope)]:
        raise InvalidInput(f"{wrong[0]!r:.80} is not a scope. Use any of: {', '.join(Scope)}.")
    return [Scope(name) for name in names]


def _create(name: str, scopes: list[Scope], tenant: str | None, seconds: float | None, as_json: bool) -> None:
    with Database(Settings()).transaction() as connection:
        created, secret = tokens.create(connection, name, scopes, tenant, seconds)
    if as_json:
        output.write_json(created.model_dump() | {"token": secret})
    else:
        output.write(secret)
        output.say(f"Token {created.id} has {', '.join(created.scopes)}. Only its hash is stored, so keep it now.")


def _revoke(token_id: str, as_json: bool) -> None:
    with Database(Settings()).transaction() as connection:
        if not (token_id.isprintable() and tokens.revoke(connection, token_id)):
            # Without the argument, which may be the secret itself.
            raise InvalidInput("No token has that id. `turnkeeper token list` shows the ids.")
    output.write_json({"revoked": token_id}) if as_json else output.write(f"Token {token_id} is revoked.")


def _write_tokens(found: list[Token], as_json: bool) -> None:
    def row(each: Token) -> list[str]:
        expires = f"{each.expires_at.astimezone():%F %T}" if each.expires_at else "never"
        return [each.id, each.name, ",".join(each.scopes), each.tenant or "(all)", expires]

    if as_json:
        output.write_json(found)
    elif found:
        output.write_table([["ID", "NAME", "SCOPES", "TENANT", "EXPIRES"], *map(row, found)])
    else:
        output.say("No tokens. Make one: turnkeeper token create NAME")

"""The commands that serve the HTTP API and the dashboard, and give out their tokens."""

from __future__ import annotations

import logging
import os
import sys
from contextlib import suppress
from enum import StrEnum
from typing import Annotated

import typer

from turnkeeper import InvalidInput, Settings, TurnkeeperError, times
from turnkeeper.store import tokens
from turnkeeper.store.database import Database
from turnkeeper.store.tokens import Scope, Token
from turnkeeper_ops.cli import options, output

_LINK_SECONDS = 24 * 3600


class Action(StrEnum):
    CREATE = "create"
    LIST = "list"
    REVOKE = "revoke"


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    login_link: Annotated[
        bool | None,
        typer.Option(help="Print a link with an admin's token. [default: on loopback, or at a terminal]"),
    ] = None,
    root_path: Annotated[str, typer.Option(metavar="/PATH", help="The prefix that a proxy in front strips.")] = "",
    max_body_bytes: Annotated[int | None, typer.Option(min=1, help="[default: 4 MiB]")] = None,
    access_log: Annotated[bool, typer.Option("--access-log", help="Log each request.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Serve the HTTP API and the dashboard. It runs no agents: start a worker too."""
    from turnkeeper_ops.web import server
    from turnkeeper_ops.web.app import create_web_app
    from turnkeeper_ops.web.service import MAX_BODY_BYTES

    if root_path and not root_path.startswith("/"):
        raise InvalidInput(f"--root-path starts with a slash, as in /{root_path}.")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    if Settings().log_format == "json":
        from turnkeeper_workers.worker import logs

        logs.format_as_json()
    logging.getLogger("uvicorn.access").setLevel(logging.INFO)
    app = create_web_app(max_body_bytes=max_body_bytes or MAX_BODY_BYTES)
    database, listener = app.state.service.database, server.listen(host, port)
    url, granted, secret = server.url_of(listener), None, None
    if login_link or (login_link is None and (server.is_loopback(listener) or sys.stdout.isatty())):
        with database.transaction() as connection:
            name = os.environ.get("USER") or "operator"
            granted, secret = tokens.create(connection, name, [Scope.ADMIN], seconds=_LINK_SECONDS)

    def withdraw_the_link() -> None:
        if granted:
            with suppress(TurnkeeperError), database.transaction() as connection:
                tokens.revoke(connection, granted.id)

    _announce(url, root_path.rstrip("/"), secret, as_json)
    serving = server.Server(app, root_path=root_path.rstrip("/"), access_log=access_log, at_exit=withdraw_the_link)
    with suppress(KeyboardInterrupt):
        serving.run([listener])


def _announce(url: str, root_path: str, secret: str | None, as_json: bool) -> None:
    # A browser sends no fragment, so the secret reaches no access log.
    link = secret and f"{root_path or url}/login#token={secret}"  # With a root path, only the proxy's address works.
    if as_json:
        output.write_json({"url": url, "login_url": link, "token": secret})
    elif link:
        output.write(f"Serving on {url}\nLog in: {link}\nThat is an admin's token, for a day or until this stops.")
    else:
        output.write(f"Serving on {url}\nTo log in, make a token: turnkeeper token create NAME --scope admin")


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

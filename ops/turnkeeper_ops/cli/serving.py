"""`turnkeeper serve`."""

from __future__ import annotations

import logging
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from turnkeeper import InvalidInput, Settings, TurnkeeperError
from turnkeeper.store.fleet import tokens
from turnkeeper.store.fleet.tokens import Scope
from turnkeeper_ops.cli import options, output

_LINK_SECONDS = 24 * 3600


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

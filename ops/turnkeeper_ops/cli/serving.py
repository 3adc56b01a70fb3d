"""`turnkeeper serve`."""

from __future__ import annotations

import logging
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from turnkeeper import InvalidInput, Settings
from turnkeeper_ops.cli import options, output
from turnkeeper_ops.cli.login_link import LoginLink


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
    wanted = login_link or (login_link is None and (server.is_loopback(listener) or sys.stdout.isatty()))
    link, root_path = LoginLink(database) if wanted else None, root_path.rstrip("/")
    serving = server.Server(app, root_path=root_path, access_log=access_log, at_exit=link.withdraw if link else object)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, lambda _, frame: serving.handle_exit(signal.SIGTERM, frame))
    _announce(server.url_of(listener), root_path, link.secret if link else None, as_json)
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

"""Serves the application on a socket of its own."""

from __future__ import annotations

import ipaddress
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from turnkeeper import InvalidInput

_GRACE_SECONDS = 10


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"Cannot listen on {host}:{port}: {error}. Pick another --host or --port.") from None
    # Connections inherit this. Without it, a body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = "localhost" if ipaddress.ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}"


class Server(uvicorn.Server):
    def __init__(
        self, app: FastAPI, *, root_path: str = "", access_log: bool = False, at_exit: Callable[[], object] = object
    ) -> None:
        config = uvicorn.Config(
            app,
            root_path=root_path,
            access_log=access_log,
            log_config=None,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)
        self._service, self._at_exit = app.state.service, at_exit

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.stop()
        # Here, since uvicorn ends by raising the signal again, and nothing runs after a SIGTERM.
        self._at_exit()
        await super().shutdown(sockets)

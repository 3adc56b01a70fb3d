"""A real MCP server that keeps notes: for each process over stdio, and for each session over HTTP on a given port."""

import os
import sys
from collections import defaultdict

from fastmcp import Context, FastMCP
from starlette.middleware import Middleware
from starlette.responses import Response

server, notes = FastMCP("notes"), defaultdict(list)


@server.tool
def note(label: str, ctx: Context) -> str:
    """Add a note. Returns the server's process id and all notes."""
    kept = notes[ctx.session_id if sys.argv[1:] else None]
    kept.append(label)
    return f"<{os.getpid()} {''.join(kept)}>"


def with_sessions(app):
    """The protocol of 2026 has none over HTTP. A client that is refused it falls back to that of 2025."""

    async def serve(scope, receive, send):
        is_later = dict(scope.get("headers", ())).get(b"mcp-protocol-version", b"") >= b"2026"
        await (Response(status_code=400) if is_later else app)(scope, receive, send)

    return serve


if __name__ == "__main__":
    over_http = [
        {"transport": "http", "port": int(it), "middleware": [Middleware(with_sessions)]} for it in sys.argv[1:]
    ]
    server.run(show_banner=False, **dict(*over_http))

"""A real MCP server that keeps notes: for each process over stdio, and for each session over HTTP on a given port."""

import os
import sys
import time
from collections import defaultdict

from fastmcp import Context, FastMCP

server, notes = FastMCP("notes"), defaultdict(list)


@server.tool
def note(label: str, ctx: Context) -> str:
    """Add a note. Returns the server's process id and all notes."""
    kept = notes[ctx.session_id if sys.argv[1:] else None]
    kept.append(label)
    return " ".join([str(os.getpid()), *kept])


if __name__ == "__main__":
    time.sleep(float(os.environ.get("SLOW_START", 0)))
    server.run(show_banner=False, **({"transport": "http", "port": int(sys.argv[1])} if sys.argv[1:] else {}))

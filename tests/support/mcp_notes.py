"""Starting the notes server, calling its tool, and reading what that returned."""

import re
import sys
from pathlib import Path

from support.waiting import results

STDIO = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


def note(label):
    return {"tool": "note", "arguments": {"label": label}}


def notes(run):
    """The server's process id and notes, as each call saw them."""
    found = (re.search(r"<(\d+) (\w*)>", str(result)) for result in results(run))
    return [(int(each[1]), each[2]) for each in found if each]

"""The `turnkeeper` command. Only what takes turns imports worker code, and only once it is called."""

from __future__ import annotations

import os
import sys

from turnkeeper import spool
from turnkeeper.errors import InvalidInput, TurnkeeperError


def main() -> None:
    from turnkeeper_ops.cli import output

    if os.environ.get(spool.VARIABLE):
        from turnkeeper_ops.cli.spool_client import app
    else:
        from turnkeeper_ops.cli.commands import app
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="turnkeeper")
    except TurnkeeperError as error:
        output.say(f"error: {error}")
        sys.exit(2 if isinstance(error, InvalidInput) else 1)

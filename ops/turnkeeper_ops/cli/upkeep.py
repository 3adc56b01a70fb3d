"""The commands that look after the installation."""

from __future__ import annotations

import typer

from turnkeeper import Settings
from turnkeeper.store import schema
from turnkeeper.store.database import Database
from turnkeeper_ops.cli import options, output


def migrate(as_json: options.AsJson = False) -> None:
    """Set up the database, or upgrade it to this version's schema."""
    database = Database(Settings())
    found = schema.migrate(database)
    if as_json:
        output.write_json({"database": str(database), "from": found, "to": schema.HEAD})
    elif found == schema.HEAD:
        output.write(f"{database} is up to date (schema {found}).")
    else:
        output.write(f"{database} went from schema {found} to {schema.HEAD}.")


def doctor(as_json: options.AsJson = False) -> None:
    """Find what would lose or stall work, and say the fix. Exits 1 if there is a problem."""
    from turnkeeper_ops.doctor import examine

    findings = list(examine(Settings()))
    healthy = all(finding.level != "problem" for finding in findings)
    if as_json:
        output.write_json({"ok": healthy, "checks": findings})
    else:
        output.write_table([[each.level, each.subject, f"{each.detail} {each.fix or ''}"] for each in findings])
    raise typer.Exit(0 if healthy else 1)

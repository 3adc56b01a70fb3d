"""The commands that look after the installation."""

from __future__ import annotations

from typing import Annotated

import typer

from turnkeeper import Client, InvalidInput, Settings, encryption
from turnkeeper.store.db import schema
from turnkeeper.store.db.database import Database
from turnkeeper.store.run import reencryption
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


def key() -> None:
    """Print a new key for TURNKEEPER_ENCRYPTION_KEYS. Keep it safe: what it encrypts is lost without it."""
    output.write(encryption.new_key())


def encrypt(as_json: options.AsJson = False) -> None:
    """Rewrite the store under the first of TURNKEEPER_ENCRYPTION_KEYS. The fleet may run, and this may be stopped."""
    if (settings := Settings()).encryption_keys is None:
        raise InvalidInput(f"{encryption.VARIABLE} is not set. Make a key with: turnkeeper key")
    rows = sum(reencryption.reencrypt(database := Database(settings)))
    first = database.vault.keys.first
    if as_json:
        output.write_json({"rows": rows, "key": first or None})
    else:
        state = f"All are encrypted with the key {first}, and no other is needed" if first else "None is encrypted"
        output.write(f"Rewrote {rows} rows. {state}.")


def prune(
    older_than: Annotated[
        str | None, typer.Option(metavar="DURATION", help="[default: TURNKEEPER_RETENTION, or else 30d]")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Delete the trees of runs that ended long ago, with their logs, refs and workspaces."""
    client = Client(settings := Settings())
    usual = "30d" if settings.retention is None else settings.retention
    _report(client, client.prune(usual if older_than is None else older_than, dry_run=dry_run), dry_run, as_json)


def erase(
    run_id: options.AnyRunId = None,
    tenant: Annotated[str | None, typer.Option(help="All of this tenant's runs and tokens.")] = None,
    thread: Annotated[str | None, typer.Option(help="Only this thread, with its follow-ups and forks.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Delete one run with all below it, one thread, or one tenant."""
    if (run_id is None) == (tenant is None and thread is None):
        raise InvalidInput("Give either a run's id, or --thread or --tenant.")
    client = Client()
    if thread is not None:
        erased = client.erase_thread(thread, tenant=tenant)
    else:
        erased = client.erase(run_id) if run_id is not None else client.erase_tenant(tenant or "")
    _report(client, erased, False, as_json)


def _report(client: Client, runs: int, dry_run: bool, as_json: bool) -> None:
    database = client._database
    if not dry_run and (database.settings.home / "mirrors").exists():
        from turnkeeper_workers.coding.host import Host
        from turnkeeper_workers.coding.relay import pruned

        here = Host(database.settings)
        pruned.clear_away(Host(database.settings, pruned.repos_mirrored_in(here, database)), database)
    said = f"{'Would delete' if dry_run else 'Deleted'} {runs} runs."
    output.write_json({"runs": runs, "dry_run": dry_run}) if as_json else output.write(said)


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

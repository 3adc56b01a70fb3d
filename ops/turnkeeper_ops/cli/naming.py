"""Turns what was typed for a run into its id."""

from __future__ import annotations

from contextlib import suppress

from turnkeeper import Client
from turnkeeper.errors import RunNotFound, WrongStatus
from turnkeeper.starts import parse_id
from turnkeeper.store.run import lookup


def find(text: str, client: Client | None = None) -> lookup.Found:
    with suppress(RunNotFound):
        return lookup.Found(parse_id(text))
    with (client or Client())._database.connect() as connection:
        return lookup.find(connection, text)


def run_id(text: str, client: Client | None = None) -> str:
    found = find(text, client)
    if found.unstarted:
        raise WrongStatus(f'The job "{found.unstarted}" has no run in its plan. See: turnkeeper show {found.id}')
    return found.id

"""Starts runs in transactions, and prints how many another connection sees at each point."""

import json
from contextlib import suppress

import django
from django.db import connection, transaction

from turnkeeper import Client, ThreadBusy

django.setup()
client, seen = Client(), []
for options in ({"labels": {"a": "b"}, "delay": 60}, {"thread": "t"}, {"thread": "t", "on_busy": "interrupt"}):
    with suppress(ZeroDivisionError), transaction.atomic():
        client.start("scripted", "Lost", session=connection, **options)
        raise ZeroDivisionError
    with transaction.atomic():
        run = client.start("scripted", "100% kept é", session=connection, **options)
        if run.thread:
            with suppress(ThreadBusy):
                client.start("scripted", "No", session=connection, thread="t", on_busy="reject")
        seen.append(len(client.list()))
    seen.append(len(client.list()))
    assert run.created_at == client.get(run.id).created_at
client.start("scripted", "At once", session=connection, thread="u")
print(json.dumps([*seen, len(client.list())]))

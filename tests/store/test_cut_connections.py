"""A connection that ends in the middle of a reply is an outage, which a worker waits out, and never a refusal."""

import itertools
import struct

import pytest

from support.proxy import CuttingProxy
from turnkeeper import Settings, StoreUnavailable
from turnkeeper.store.db.database import Database

FIELDS = b"SFATAL\0C57P01\0Mterminating connection due to administrator command\0\0"
TERMINATED = b"E" + struct.pack("!I", len(FIELDS) + 4) + FIELDS


@pytest.mark.parametrize("patient", [True, False])
@pytest.mark.parametrize("last_words", [b"", TERMINATED], ids=["in silence", "terminated"])
def test_at_every_reply_from_the_greeting_to_the_commit(postgres, fleet_settings, closing, last_words, patient):
    for replies in itertools.count():
        proxy = closing(CuttingProxy(postgres.port, replies, last_words))
        url = postgres.url("copy").replace(str(postgres.port), str(proxy.port))
        database = closing(Database(Settings(database_url=url, home=fleet_settings.home), patient=patient))
        try:
            with database.transaction() as connection:
                connection.exec_driver_sql("SELECT 1")
        except StoreUnavailable:
            continue
        if not proxy.has_cut:
            break

    assert replies > 10

import json

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from support.scripted import script
from turnkeeper import Client, SchemaMismatch
from turnkeeper.errors import StoreRefused
from turnkeeper.starts import new_id
from turnkeeper.store.db import schema
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.tables import metadata, records, runs

pytestmark = pytest.mark.fresh_database


def test_the_migrations_give_the_declared_schema(client):
    with client._database.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        checks = {check["name"] for check in sa.inspect(connection).get_check_constraints(runs.name)}

        assert compare_metadata(context, metadata) == []
        assert checks == {each.name for each in runs.constraints if isinstance(each, sa.CheckConstraint)}
        assert schema.revision(connection) == schema.HEAD


def test_a_database_that_is_too_new_is_refused_and_left_alone(client, settings):
    with client._database.transaction() as connection:
        connection.execute(sa.text("UPDATE turnkeeper_version SET version_num = '0999'"))

    for attempt in (Client(settings).list, lambda: schema.migrate(client._database)):
        with pytest.raises(SchemaMismatch, match=r"schema 999, which is newer.*Upgrade Turnkeeper"):
            attempt()


def test_an_ended_run_must_have_an_end_time(client):
    client.start("scripted", "Go")

    with pytest.raises(StoreRefused, match="turnkeeper_runs_ended"), client._database.transaction() as connection:
        connection.execute(sa.update(runs).values(status="completed"))


def test_a_run_stored_under_the_first_schema_goes_on_after_the_upgrade(settings, make_stepper):
    database, run_id = Database(settings), new_id()
    schema.migrate(database, to=1)
    with database.unchecked() as connection:
        known = {"kind": "agent", "name": "scripted", "tenant": "", "fingerprint": "", "lane": "a", "status": "queued"}
        stamps = dict.fromkeys(("created_at", "updated_at", "due_at"), now())
        connection.execute(sa.insert(runs).values(id=run_id, queue="turnkeeper.agent.scripted", **known, **stamps))
        connection.execute(
            sa.insert(records).values(run_id=run_id, name="input", body=json.dumps({"prompt": script()}))
        )
    if not settings.embedded:
        with pytest.raises(SchemaMismatch, match="Run: turnkeeper migrate"):
            Client(settings).list()
        schema.migrate(database)

    make_stepper().run()

    assert Client(settings).result(run_id, timeout=0) == "done"

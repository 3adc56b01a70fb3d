import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from turnkeeper import Client, SchemaMismatch
from turnkeeper.store import schema
from turnkeeper.store.tables import metadata, runs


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

    with pytest.raises(sa.exc.IntegrityError), client._database.transaction() as connection:
        connection.execute(sa.update(runs).values(status="completed"))

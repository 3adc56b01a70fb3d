"""Alembic runs this file, on the connection that `store.schema.migrate` has opened."""

from alembic import context

from turnkeeper.store.db.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()

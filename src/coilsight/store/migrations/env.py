"""Alembic's entry point. `Database` passes the connection, already in a transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="coilsight_version")
context.run_migrations()

"""Reads a database URL, also as other tools write it."""

from __future__ import annotations

import sqlalchemy as sa
from pydantic import SecretStr

from turnkeeper.errors import InvalidInput

_DEFAULTS = {
    "application_name": "turnkeeper",
    # These notice a peer that has gone without a word, and keep a firewall from forgetting an idle connection.
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
_OF_OTHER_POOLS = {
    *("pgbouncer", "connection_limit", "pool_timeout", "statement_cache_size", "supa"),
    *("prepared_statement_cache_size", "async_fallback", "pool_max_conns", "pool_min_conns"),
}
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}


def postgresql(secret: SecretStr, variable: str) -> sa.URL:
    from psycopg import pq

    try:
        url = sa.make_url(secret.get_secret_value())
    except (ValueError, sa.exc.ArgumentError):
        raise InvalidInput(
            f"{variable} is not a URL. Its form is postgresql://user:password@host:5432/database, "
            "with special characters in the password percent-encoded."
        ) from None
    query = {name: value for name, value in url.query.items() if name not in _OF_OTHER_POOLS}
    if ssl := str(query.pop("ssl", "")).lower():
        query.setdefault("sslmode", _SSL_MODES.get(ssl, ssl))
    if (schema := str(query.pop("schema", "public"))) != "public":
        quoted = schema.replace('"', '""').replace("\\", "\\\\").replace(" ", "\\ ")
        query["options"] = f'{query.get("options", "")} -c search_path="{quoted}"'.lstrip()
    if unknown := query.keys() - {each.keyword.decode() for each in pq.Conninfo.get_defaults()}:
        raise InvalidInput(
            f"{variable} has the parameter {min(unknown)!r:.40}, which PostgreSQL's client does not know. "
            "Remove it, or use libpq's name for it, such as sslmode or sslrootcert."
        )
    return url.set(drivername="postgresql+psycopg", query={**_DEFAULTS, **query, "client_encoding": "utf8"})

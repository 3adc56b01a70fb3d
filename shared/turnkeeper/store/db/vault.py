"""Turns a JSON text into what its row holds, and back.

A row holds the text itself, or an envelope: `!KEY_ID:BASE64:HINT`. The hint is what queries need to know of the value.
Inside is the text or, for a big one, `@` and a list of its pieces, each of which is text or `{"blob": NAME}`.
"""

from __future__ import annotations

import base64
import json
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import sqlalchemy as sa

from turnkeeper.encoding import dumps
from turnkeeper.encryption import Keys, damaged
from turnkeeper.errors import UnreadableValue
from turnkeeper.store.db.blobs import Blobs
from turnkeeper.store.db.columns import Packed, Private, current_vault

BIG = 2**20
"""Characters. A text this long is stored as blobs, which needs a transaction."""
EMPTY = "[]"
"""It is a column's default, and says nothing."""

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
READ_UNDER_LOCK = ("reason", "waiting_for", "error")
"""These stay in their row, so that no dispatcher depends on the blob store."""
_HINTS: dict[str, Callable[[Any], str]] = {
    "waiting_for": lambda requests: "".join({kind_hint(each["kind"]) for each in requests}),
    "error": lambda error: error_hint(error["type"]),
}


def kind_hint(kind: str) -> str:
    return f'"kind":"{kind}"'


def error_hint(type: str) -> str:
    return f'{{"type":{dumps(type)},'


def has_request(waiting_for: Any, *kinds: str) -> sa.ColumnElement[bool]:
    """A call's arguments could match too, so look again at what this finds."""
    return sa.or_(*(sa.type_coerce(waiting_for, sa.Text).contains(kind_hint(kind)) for kind in kinds))


def has_type(error: Any, type: str) -> sa.ColumnElement[bool]:
    text, hint = sa.type_coerce(error, sa.Text), error_hint(type)
    return text.startswith(hint, autoescape=True) | text.endswith(f":{hint}", autoescape=True)


@cache
def private_columns(table: sa.Table) -> dict[str, Private]:
    return {column.name: column.type for column in table.c if isinstance(column.type, Private)}


class Vault:
    def __init__(self, keys: Keys, blobs: Blobs, connect: Callable[[], AbstractContextManager[sa.Connection]]) -> None:
        self.keys, self.blobs, self._connect = keys, blobs, connect

    @contextmanager
    def on(self, connection: sa.Connection) -> Iterator[None]:
        """Be the current one, and keep blobs in this connection's transaction."""
        outer = current_vault.set(Vault(self.keys, self.blobs, lambda: nullcontext(connection)))
        try:
            yield
        finally:
            current_vault.reset(outer)

    def packed(self, table: sa.Table, row: Mapping[str, Any], **key: Any) -> dict[str, Any]:
        """The values to write. `key` has those of the row's key that are not among them."""
        found, known = dict(row), {**row, **key}
        for name, column in private_columns(table).items():
            if row.get(name) is not None:
                found[name] = Packed(self.pack(column.label, [known[it] for it in column.key], dumps(row[name])))
        return found

    def pack(self, label: str, key: Sequence[Any], text: str) -> str:
        """`key` begins with the id of the run that the value belongs to."""
        is_big = len(text) >= BIG and label not in READ_UNDER_LOCK
        if not (is_big or self.keys.first) or text == EMPTY:
            return text
        hint = _HINTS[label](json.loads(text)) if label in _HINTS else ""
        if is_big:
            with self._connect() as connection:
                text = "@" + dumps(
                    [
                        {"blob": self.blobs.put(connection, key[0], piece)} if len(piece) >= BIG else piece
                        for piece in _pieces(text)
                    ]
                )
        sealed = self.keys.encrypt(text.encode(), _place(label, key) + hint)
        return f"!{self.keys.first}:{base64.b64encode(sealed).decode()}:{hint}"

    def unpack(self, label: str, key: Sequence[Any], stored: str) -> str:
        if not stored.startswith("!"):
            return stored
        try:
            key_id, sealed, hint = stored[1:].split(":", 2)
            text = self.keys.decrypt(key_id, base64.b64decode(sealed), _place(label, key) + hint).decode()
        except ValueError:
            raise damaged(_place(label, key)) from None
        if not text.startswith("@"):
            return text
        try:
            with self._connect() as connection:
                pieces = json.loads(text[1:])
                return "".join(it if isinstance(it, str) else self.blobs.get(connection, it["blob"]) for it in pieces)
        except UnreadableValue as error:
            raise UnreadableValue(f"The {label} of run {uuid.UUID(key[0])} cannot be read. {error}") from None


def _place(label: str, key: Sequence[Any]) -> str:
    """SQLite has ids without their dashes."""
    return "/".join([label, key[0].replace("-", ""), *map(str, key[1:])])


def _pieces(text: str) -> Iterator[str]:
    """Each big string is a piece of its own, so a file is the same blob in whatever holds it."""
    done = 0
    for string in _STRING.finditer(text):
        if string.end() - string.start() >= BIG:
            yield text[done : string.start()]
            yield string[0]
            done = string.end()
    yield text[done:]

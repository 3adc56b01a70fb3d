"""Reads a private column with the soak's key. It is written from the stored format, and uses none of the product."""

import base64
import hashlib
import json

from cryptography.hazmat.primitives.ciphers.aead import AESGCM


def decrypted(key, stored, label, run_id, *row):
    """A column's JSON value. `label`, `run_id` and the rest of the row's key are what it is bound to."""
    if stored is None or not stored.startswith("!"):
        return stored and json.loads(stored)
    _, sealed, hint = stored.split(":", 2)
    sealed = base64.b64decode(sealed)
    salt, place = sealed[:24], "/".join([label, run_id.replace("-", ""), *map(str, row)]) + hint
    own = hashlib.blake2b(salt, key=base64.urlsafe_b64decode(key), person=b"value", digest_size=32).digest()
    return json.loads(AESGCM(own).decrypt(salt[:12], sealed[24:], place.encode()))

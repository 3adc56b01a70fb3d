"""The keys that encrypt what is stored."""

from __future__ import annotations

import base64
import hashlib
import hmac
import os
import re

from turnkeeper.errors import DamagedValue, InvalidInput, UnreadableValue

VARIABLE = "TURNKEEPER_ENCRYPTION_KEYS"
NONE = ""
"""The id of the key `none`, which stores values as they are."""

_KEY = re.compile(r"[\w-]{43}=?", re.ASCII)
_HIDDEN = re.compile(r"~([0-9a-f]{8})(.+)")
_SALT_BYTES, _NONCE_BYTES = 24, 12


def new_key() -> str:
    return base64.urlsafe_b64encode(os.urandom(32)).decode()


class Keys:
    """The first writes, and all read. A key's id is derived from it, and is no secret."""

    def __init__(self, listed: str = "none") -> None:
        self._secrets: dict[str, bytes] = {}
        for place, text in enumerate((each.strip() for each in listed.strip(", \r\n").split(",")), 1):
            if text == "none":
                self._secrets[NONE] = b""
            elif _KEY.fullmatch(text):
                secret = base64.urlsafe_b64decode(text.rstrip("=") + "=")
                self._secrets[_derived(secret, "id").hex()[:8]] = secret
            else:
                raise InvalidInput(f"key {place} is not 32 bytes in URL-safe base64. Make one with: turnkeeper key")
        self.ids = list(self._secrets)
        self.first = self.ids[0]

    def encrypt(self, data: bytes, place: str) -> bytes:
        """AES-256-GCM. Each value gets a key of its own, since random nonces would wear one key out in weeks."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        if self.first == NONE:
            return data
        salt = os.urandom(_SALT_BYTES)
        cipher = AESGCM(_derived(self._secrets[self.first], "value", salt))
        return salt + cipher.encrypt(salt[:_NONCE_BYTES], data, place.encode())

    def decrypt(self, key_id: str, data: bytes, place: str) -> bytes:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        if key_id == NONE:
            return data
        salt = data[:_SALT_BYTES]
        cipher = AESGCM(_derived(self._secret(key_id), "value", salt))
        try:
            return cipher.decrypt(salt[:_NONCE_BYTES], memoryview(data)[_SALT_BYTES:], place.encode())
        except (InvalidTag, ValueError):
            raise damaged(place) from None

    def digest(self, key_id: str, data: bytes) -> str:
        return hmac.digest(_derived(self._secret(key_id), "digest"), data, "sha256").hex()

    def hide(self, name: str, key_id: str | None = None) -> str:
        """For a hash of content, which would confirm a guess. AES-SIV gives the same each time, so it can be found."""
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        if (key_id := self.first if key_id is None else key_id) == NONE or not name:
            return name
        hidden = AESSIV(_derived(self._secrets[key_id], "name")).encrypt(name.encode(), None)
        return f"~{key_id}{base64.urlsafe_b64encode(hidden).decode()}"

    def spellings(self, name: str) -> list[str]:
        """All that it may be stored as, with the one to write first."""
        return [self.hide(name, key_id) for key_id in dict.fromkeys([*self.ids, NONE])]

    def reveal(self, name: str) -> str:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        if not (hidden := _HIDDEN.fullmatch(name)):
            return name
        cipher = AESSIV(_derived(self._secret(hidden[1]), "name"))
        try:
            return cipher.decrypt(base64.urlsafe_b64decode(hidden[2]), None).decode()
        except (InvalidTag, ValueError):
            raise damaged(name) from None

    def _secret(self, key_id: str) -> bytes:
        if key_id != NONE and key_id not in self._secrets:
            raise missing(key_id)
        return self._secrets.get(key_id, b"")


def missing(key_id: str) -> UnreadableValue:
    return UnreadableValue(
        f"The store is encrypted with the key {key_id}, which this process lacks. Add it to {VARIABLE}."
    )


def damaged(place: str) -> DamagedValue:
    return DamagedValue(
        f"The stored value at {place} was changed, or moved from another row. Restore it from a backup."
    )


def _derived(secret: bytes, purpose: str, salt: bytes = b"") -> bytes:
    return hashlib.blake2b(salt, key=secret, person=purpose.encode(), digest_size=32).digest()

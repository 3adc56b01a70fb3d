"""Keeps secrets out of errors, events and logs."""

from __future__ import annotations

import itertools
import json
import os
import re
from contextlib import suppress
from functools import cache

MASK = "[redacted]"

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)", re.IGNORECASE)
_SECRET_HEADER = re.compile(
    r"(?<!idempotency[-_])(?<!cache[-_])(key|token|secret|password|credentials?|auth|authorization|cookie)(-|_|$)",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 8
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,256}:)[^\s/]{1,256}(?=@)")
_LABEL = r"(?:(?:api|secret|access|private)[_-]?key|token|secret|passw(?:or)?d)"
_QUOTED = re.compile(rf"""({_LABEL}\\?["']?\s*[:=]\s*\\?(["']))(?:(?!\\?\2).){{1,512}}""", re.IGNORECASE)
# After a colon, only a word that prose would not have: long, and with a digit.
_BARE = re.compile(
    rf"""((?:{_LABEL}|[?&]key)=|(?:{_LABEL}:|\bbearer|\bbasic)\s+(?=\S{{8}})(?=\S{{0,256}}[\d=]))[^\s"'&,\\]+""",
    re.IGNORECASE,
)
_PROVIDER_KEY = re.compile(r"\b(?:sk-|tk_|ghp_|gho_|github_pat_|xox[abp]-|AIza|AKIA)[\w-]{16,}")
_OPENING = re.compile(
    rf"""(?P<label>(?:{_LABEL}|credentials?|authorization|cookie)"\s*:\s*)"""
    r"""(?:(?P<bracket>[\[{])|-?\d[\d.]*|"(?:[^"\\\n]|\\.)*+")|-----BEGIN [A-Z ]*PRIVATE KEY-----""",
    re.IGNORECASE,
)
_JSON_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*+"|[\[\]{}]""")
_KEY_END = re.compile("-----END [A-Z ]*PRIVATE KEY-----")
_JSON_START = re.compile(r'(\[\s*)?\{\s*"')
_LONGEST_VALUE = 16_384


@cache
def _environment_secrets() -> list[str]:
    """Read once, at the first use: by then an application has loaded its `.env`."""
    values = {value for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    values.update(key.strip() for key in os.environ.get("TURNKEEPER_ENCRYPTION_KEYS", "").split(","))
    return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)


def redact(text: str) -> str:
    """Mask this process's secret variables, passwords in URLs, and values that are labelled or shaped as keys."""
    for secret in _environment_secrets():
        text = text.replace(secret, MASK)
    text = _URL_PASSWORD.sub(rf"\1{MASK}", text)
    text = _BARE.sub(rf"\1{MASK}", _QUOTED.sub(rf"\1{MASK}", text))
    return _PROVIDER_KEY.sub(MASK, text)


def is_secret_header(name: str, value: str) -> bool:
    """By its name, as `Authorization` and `x-api-key` are, or by its value."""
    return bool(_SECRET_HEADER.search(name)) or redact(value) != value


class Redactor:
    """For output that comes in runs of whole lines. It also masks the secrets that span lines."""

    def __init__(self) -> None:
        self._depth = 0
        """Of brackets in the JSON value of a secret's key."""
        self._in_key = False
        self._masked = 0

    def feed(self, text: str) -> str:
        kept, at = [], 0
        while at < len(text):
            if self._depth or self._in_key:
                at = self._skip(text, at)
            elif opening := _OPENING.search(text, at):
                label = opening["label"]
                kept += [text[at : opening.start()], f'{label}"{MASK}"' if label else MASK]
                self._depth, self._in_key, self._masked = int(bool(opening["bracket"])), not label, 0
                at = opening.end()
            else:
                kept.append(text[at:])
                break
        return redact("".join(kept) + "\n" * bool(self._depth or self._in_key) * bool(kept))

    def _skip(self, text: str, at: int) -> int:
        """A value that never closes must not hide all later output."""
        found = (_KEY_END if self._in_key else _JSON_TOKEN).search(text, at, at + _LONGEST_VALUE)
        end = found.end() if found else min(len(text), at + _LONGEST_VALUE)
        self._masked += end - at
        self._depth += {"{": 1, "[": 1, "}": -1, "]": -1}.get(found[0], 0) if found else 0
        if self._masked >= _LONGEST_VALUE or (found and self._in_key):
            self._depth, self._in_key = 0, False
        return end


def redact_answer(text: str) -> str:
    """An agent's answer. The JSON objects in it stay JSON, whatever their strings say."""
    kept, at = [], 0
    for start in itertools.islice(_JSON_START.finditer(text), 2000):
        if start.start() >= at:
            with suppress(ValueError, RecursionError):
                value, end = json.JSONDecoder().raw_decode(text, start.start())
                kept += [Redactor().feed(text[at : start.start()]), json.dumps(_within(value), ensure_ascii=False)]
                at = end
    return "".join([*kept, Redactor().feed(text[at:])])


def _within(value: object) -> object:
    if isinstance(value, dict):
        return {redact(key): MASK if _OPENING.search(f'{key}":0') else _within(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_within(item) for item in value]
    return Redactor().feed(value) if isinstance(value, str) else value


def excerpt(text: str, length: int = 200) -> str:
    """The start of a text, redacted."""
    # Redact past the cut, so that a secret which straddles it is still recognised.
    start = redact(text[: length + 1024])
    return start if len(start) <= length else start[: length - 1] + "…"

"""Keeps secrets out of errors, events and logs."""

from __future__ import annotations

import os
import re
from functools import cache

MASK = "[redacted]"

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)", re.IGNORECASE)
_SHORTEST_SECRET = 8
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,256}:)[^\s/]{1,256}(?=@)")
_LABEL = r"(?:(?:api|secret|access|private)[_-]?key|token|secret|passw(?:or)?d)"
_QUOTED = re.compile(rf"""({_LABEL}\\?["']?\s*[:=]\s*\\?(["']))(?:(?!\\?\2).){{1,512}}""", re.IGNORECASE)
# After a colon, only a word that prose would not have: long, and with a digit.
_BARE = re.compile(
    rf"""((?:{_LABEL}|[?&]key)=|(?:{_LABEL}:|\bbearer|\bbasic)\s+(?=\S{{8}})(?=\S{{0,256}}[\d=]))[^\s"'&,\\]+""",
    re.IGNORECASE,
)
_PROVIDER_KEY = re.compile(r"\b(?:sk-|ghp_|gho_|github_pat_|xox[abp]-|AIza|AKIA)[\w-]{16,}")


@cache
def _environment_secrets() -> list[str]:
    """Read once, at the first use: by then an application has loaded its `.env`."""
    values = {value for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)


def redact(text: str) -> str:
    """Mask this process's secret variables, passwords in URLs, and values that are labelled or shaped as keys."""
    for secret in _environment_secrets():
        text = text.replace(secret, MASK)
    text = _URL_PASSWORD.sub(rf"\1{MASK}", text)
    text = _BARE.sub(rf"\1{MASK}", _QUOTED.sub(rf"\1{MASK}", text))
    return _PROVIDER_KEY.sub(MASK, text)


def excerpt(text: str, length: int = 200) -> str:
    """The start of a text, redacted."""
    # Redact past the cut, so that a secret which straddles it is still recognised.
    start = redact(text[: length + 1024])
    return start if len(start) <= length else start[: length - 1] + "…"

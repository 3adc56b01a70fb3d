"""Where a repository is: an absolute path, or a git URL."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from turnkeeper import queues
from turnkeeper.encoding import digest
from turnkeeper.errors import InvalidInput

_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+(@[\w.-]+)?:(?!:|//)")
_LOGIN = re.compile(r"https?://[^/]*@|\w+://[^/:]*:[^/]*@")


def resolve(address: str, folder: Path) -> str:
    """One spelling for each place, since workers compare addresses. A path is relative to `folder`."""
    if _LOGIN.match(address):
        raise InvalidInput("A repository's URL is stored, so it may hold no login. Use a git credential helper or SSH.")
    if address.startswith("-") or not address.isprintable():
        raise InvalidInput(f"{address!r:.80} is neither a path nor a git URL.")
    if _URL.match(address):
        return address.rstrip("/")
    if re.match(r"[\w+.-]+:(:|//)", address):
        raise InvalidInput("A repository's URL starts with https://, http://, ssh://, git://, file:// or user@host:")
    return str((folder / os.path.expanduser(address)).resolve())  # noqa: PTH111 (pathlib raises for an unknown user)


def is_path(address: str) -> bool:
    return address.startswith("/")


def folder_of(address: str) -> Path | None:
    """The repository's folder, unless it is on a server."""
    if address.startswith("file://"):
        return Path(unquote(urlsplit(address).path))
    return Path(address) if is_path(address) else None


def key(address: str) -> str:
    name = re.split("[/:]", address.removesuffix(".git").rstrip("/"))[-1]
    return f"{re.sub('[^A-Za-z0-9_-]', '_', name)[:40]}-{digest(ascii(address))[:16]}"


def queue(address: str) -> str:
    return queues.of_repo(key(address), is_path=is_path(address))

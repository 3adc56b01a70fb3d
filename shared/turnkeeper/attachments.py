"""Images and files in a message. They are stored in the JSON form of Pydantic AI's user content."""

from __future__ import annotations

import mimetypes
from typing import Any

from turnkeeper.errors import InvalidInput

Piece = dict[str, Any]

_TO_URL_SAFE, _TO_STANDARD = str.maketrans("+/", "-_"), str.maketrans("-_", "+/")
_BASE64 = ";base64,"
_ANY_FILE = "application/octet-stream"


def pieces_of(content: str | list[Any]) -> list[str | Piece]:
    """Its texts and its files."""
    given = [content] if isinstance(content, str) else content
    return [it["content"] if isinstance(it, dict) and it.get("kind") == "text-content" else it for it in given]


def text_of(content: str | list[Any]) -> str:
    return " ".join(it if isinstance(it, str) else f"[{media_type_of(it)}]" for it in pieces_of(content))


def media_type_of(piece: Piece) -> str:
    return piece.get("media_type") or mimetypes.guess_type(piece.get("url", ""))[0] or _ANY_FILE


def is_image(piece: Piece) -> bool:
    return piece.get("kind") == "image-url" or media_type_of(piece).startswith("image/")


def name_of(piece: Piece) -> str:
    """Providers want one."""
    return f"file{mimetypes.guess_extension(media_type_of(piece)) or ''}"


def base64_of(piece: Piece) -> str:
    return str(piece["data"]).translate(_TO_STANDARD)


def url_of(piece: Piece) -> str | None:
    """None for what only one provider has, such as a file that was uploaded to it."""
    return f"data:{piece['media_type']}{_BASE64}{base64_of(piece)}" if "data" in piece else piece.get("url")


def of_base64(data: str, media_type: str | None) -> Piece:
    return {"kind": "binary", "data": data.translate(_TO_URL_SAFE), "media_type": media_type or _ANY_FILE}


def of_url(url: str, media_type: str | None = None) -> Piece:
    head, is_base64, data = url.partition(_BASE64)
    if url.startswith("data:") and is_base64:
        return of_base64(data, head.removeprefix("data:").partition(";")[0] or media_type)
    media_type = media_type or media_type_of({"url": url})
    sort = media_type.partition("/")[0]
    kind = f"{sort if sort in ('image', 'audio', 'video') else 'document'}-url"
    return {"kind": kind, "url": url, "media_type": media_type}


def from_a_browser(url: str, media_type: str | None) -> Piece:
    """Any other scheme would be fetched with the worker's own credentials."""
    if (piece := of_url(url, media_type))["kind"] != "binary" and not url.lower().startswith(("http://", "https://")):
        raise InvalidInput("A file in a message is a data: URL in base64, or an http(s) URL.")
    return piece

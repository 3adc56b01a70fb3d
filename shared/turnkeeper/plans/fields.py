"""The types of a plan's values, with the short forms that people write."""

from __future__ import annotations

import re
import unicodedata
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, WithJsonSchema

from turnkeeper import times

_STRING = {"type": "string"}
_ONE_OR_MORE = WithJsonSchema({"anyOf": [_STRING, {"type": "array", "items": _STRING}]})


def _shaped(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r:.80} is not {advice}")
        return text

    return AfterValidator(check)


def composed(text: str) -> str:
    """macOS saves an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


def _name(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        # Some scripts' vowels are marks that compose with nothing, and \w leaves those out.
        letters = "".join("a" if unicodedata.category(each)[0] == "M" else each for each in composed(text))
        if not re.fullmatch(pattern, letters):
            raise ValueError(f"{text!r:.80} is not {advice}")
        return composed(text)

    return AfterValidator(check)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def one_or_more(item: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value, item | list[item])


def _command(value: Any) -> Any:
    words = _listed(value)
    if not (isinstance(words, list) and words and all(isinstance(word, str) for word in words) and words[0].strip()):
        raise ValueError("a command is a shell string or a list of arguments. Quote one that holds a colon and a space")
    if any("\0" in word or len(word.encode(errors="replace")) > 100_000 for word in words):
        raise ValueError("a command can hold no NUL, and up to 100 kB. Put a long one in a script")
    return value


def _inside(path: str) -> str:
    if path.startswith(("/", "~")) or ".." in PurePosixPath(path).parts:
        raise ValueError(f"{path!r:.80} is outside the repository. Give a path relative to its top")
    return path.removeprefix("./") or "."


def _seconds(value: Any) -> float:
    if not (seconds := times.seconds(value, "a time")):
        raise ValueError("a time must be above 0")
    return seconds


def _hours(text: str) -> str:
    times.Hours.parse(text)
    return text


Name = Annotated[str, _name(r"\w[\w .-]{0,79}", "a name. Use up to 80 letters, digits, spaces and any of _ . -")]
StageName = Annotated[str, _shaped(r"[^\0-\x1f]{0,200}", "a name of one line and up to 200 characters")]
Names = Annotated[list[Name], BeforeValidator(_listed), _ONE_OR_MORE]
AgentName = Annotated[str, _name(r"\w[\w .:/-]{0,199}", "an agent's name")]
AgentNames = Annotated[list[AgentName], Field(min_length=1), BeforeValidator(_listed), _ONE_OR_MORE]
Word = Annotated[str, _shaped(r"[^\s\0-][^\0\n]{0,199}", "a value of one line and up to 200 characters")]
Text = Annotated[str, StringConstraints(min_length=1)]
Branch = Annotated[str, _shaped(r"(?!.*(\.\.|@\{|//|\.lock$|[./]$))[^-/.\s][^\s~^:?*\[\\\0]{0,199}", "a branch's name")]
Command = Annotated[str | list[str], BeforeValidator(_command)]
Commands = Annotated[list[Command], BeforeValidator(_listed), WithJsonSchema({"type": ["string", "array"]})]
AnyPath = Annotated[str, _shaped(r"[^\0\n]{1,300}", "a path of up to 300 characters")]
InsidePath = Annotated[AnyPath, AfterValidator(_inside)]
InsidePaths = Annotated[list[InsidePath], BeforeValidator(_listed), _ONE_OR_MORE]
_Pattern = Annotated[InsidePath, _shaped(r"[^!](?!.*\{.*,.*\}).*", "a pattern here, which has only *, ** and ?")]
Patterns = Annotated[list[_Pattern], BeforeValidator(_listed), _ONE_OR_MORE]
Seconds = Annotated[float, BeforeValidator(_seconds), WithJsonSchema({"type": ["string", "number"]})]
Hours = Annotated[str, AfterValidator(_hours)]
Sha256 = Annotated[str, _shaped("[0-9a-fA-F]{64}", "a SHA-256, which has 64 hex digits"), AfterValidator(str.lower)]
Variable = Annotated[str, _shaped(r"(?!TURNKEEPER_)[A-Za-z_][A-Za-z0-9_]*", "a variable that a plan may set")]
TokenVariable = Annotated[
    str, _shaped(r"(?a)(\w*_)?TOKEN(_\w*)?", "the name of a variable, with TOKEN in it, such as MY_FORGE_TOKEN")
]
ApiUrl = Annotated[str, _shaped(r"https?://[^\s@?#]{1,300}", "an https:// or http:// URL with no login in it")]
OwnerAndName = Annotated[str, _shaped(r"(?a)(?!.*\.\.)[\w.-]+/[\w.-]+", "a repository as OWNER/NAME")]
Identity = Annotated[str, _shaped(r"[^\0\n<>]*\w[^\0\n<>]*", "a name or an address of one line, without < and >")]
Value = Annotated[
    str, _shaped(r"[^\0]{0,25000}", "a variable's value"), WithJsonSchema({"type": ["string", "number", "boolean"]})
]
Count = Annotated[int, Field(ge=0, le=10_000)]
Positive = Annotated[int, Field(ge=1, le=10_000)]

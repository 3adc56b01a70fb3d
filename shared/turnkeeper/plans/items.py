"""The items of an `each`, which are listed when a plan is started."""

from __future__ import annotations

import glob
import json
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from turnkeeper.encoding import digest
from turnkeeper.errors import InvalidInput
from turnkeeper.plans.fields import composed
from turnkeeper.plans.schema import MAX_JOBS, Each

MAX_TEXT_BYTES = 100_000
"""Commands get an item and the input in variables, and Linux allows one 128 KiB."""
_KEYS = ("key", "id", "number")
_LISTING_SECONDS = 300


class Item(BaseModel):
    key: str
    value: Any
    path: str | None = None

    @property
    def text(self) -> str:
        return _as_text(self.value)

    @property
    def title(self) -> str:
        return first_line(self.field("title") or "") or self.key

    def field(self, name: str) -> str | None:
        """A dot goes into an object. A text has a title too, which is its first line."""
        own = self.value if isinstance(self.value, dict) else {"title": first_line(self.text)}
        found: Any = {"key": self.key, **({"path": self.path} if self.path else {}), **own}
        for step in name.split("."):
            if not (isinstance(found, dict) and step in found):
                return None
            found = found[step]
        return "" if found is None else _as_text(found)

    def name_under(self, job: str) -> str:
        """It depends on no other item, so it is the same in every run."""
        if re.fullmatch(r"[\w-]{1,40}", self.key) and len(job) < 40:
            return f"{job}-{self.key}"
        readable = re.sub(r"\W+", "-", self.key)[:32].strip("-")
        return f"{job[:39]}-{readable}-{digest(ascii([job, self.key]))[:6]}"


def first_line(text: str) -> str:
    """Or the title in its front matter."""
    if front := re.match(r"(?s)---\n(.*?\n)---\n", text):
        title = re.search(r"(?m)^title:(.*\S)", front[1])
        text = title[1].strip().strip("'\"") if title else text[front.end() :]
    return next(filter(None, (line.strip().lstrip("#").strip() for line in text.splitlines())), "")


def listed(each: Each, folder: Path, environment: Mapping[str, str]) -> list[Item]:
    if each.files:
        return _of_files(each.files, folder)
    values = each.items if each.run is None else _printed_by(each.run, folder, environment)
    return [Item(key=_key_of(value, each.key), value=value) for value in _few(values or [])]


def check(items: list[Item]) -> None:
    seen = set()
    for item in items:
        if item.key in seen:
            raise InvalidInput(f"two items have the key {item.key!r:.80}. Remove one, or name another field as `key`.")
        if not item.text.strip():
            raise InvalidInput(f"the item {item.path or item.key!r} is empty. Write it or remove it.")
        if "\0" in item.text + item.key or len(item.text.encode(errors="replace")) > MAX_TEXT_BYTES:
            raise InvalidInput(f"the item {item.key!r:.80} has a NUL, or over {MAX_TEXT_BYTES // 1000} kB. Shorten it.")
        seen.add(item.key)


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise InvalidInput(f"{path} is larger than {MAX_TEXT_BYTES // 1000} kB. Shorten it.")
    return text


def _of_files(pattern: str, folder: Path) -> list[Item]:
    """A key is what the pattern leaves open: `login` for tickets/login.md under tickets/*.md."""
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (an unknown user is a missing folder)
    if (folder / pattern).is_dir():
        pattern += "/*"
    top = folder / re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
    if not top.is_dir():
        raise InvalidInput(f"there is no folder {top}. The pattern is relative to the plan's file.")
    suffix = "" if re.search(r"[*?\[\]]", ending := Path(pattern).suffix) else ending
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (it leaves out hidden files)
    paths = _few(sorted((name for name in names if (folder / name).is_file()), key=_in_natural_order))
    keys = (composed(str((folder / name).relative_to(top))).removesuffix(suffix) for name in paths)
    return [Item(key=key, value=read_text(folder / name), path=name) for key, name in zip(keys, paths, strict=True)]


def _in_natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _printed_by(command: str | list[str], folder: Path, environment: Mapping[str, str]) -> list[Any]:
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
    try:
        done = subprocess.run(
            argv, cwd=folder, env=environment, input=b"", capture_output=True, timeout=_LISTING_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise InvalidInput(f"its command did not end within {_LISTING_SECONDS} s.") from None
    except OSError as error:
        raise InvalidInput(f"its command cannot run: {error}.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-1000:]
        raise InvalidInput(f"its command exited with status {done.returncode}. {said}")
    try:
        values = json.loads(done.stdout)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, list):
        raise InvalidInput(f"its command has to print one JSON list, and it printed {done.stdout[:200]!r}.")
    return values


def _few(values: list[Any]) -> list[Any]:
    if len(values) > MAX_JOBS:
        raise InvalidInput(f"it has {len(values)} items, and a plan can have {MAX_JOBS} jobs. Narrow it.")
    return values


def _key_of(value: Any, field: str | None) -> str:
    if value is None:
        raise InvalidInput("one of its items is empty. Remove it.")
    fields = value if isinstance(value, dict) else {}
    if field and fields.get(field) is None:
        raise InvalidInput(f'the item {_as_text(value)!r:.80} has no "{field}", which is to be its key.')
    if name := field or next((name for name in _KEYS if fields.get(name) is not None), None):
        return composed(_as_text(fields[name]))
    return digest(json.dumps(value, sort_keys=True))[:12] if fields else composed(_as_text(value))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

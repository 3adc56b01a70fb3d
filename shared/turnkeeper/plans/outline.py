"""YAML as plain data, with the line of each part. Scalars stay text, so `run: true` means what it says."""

from __future__ import annotations

import re
from typing import Any

import yaml

from turnkeeper.errors import InvalidInput
from turnkeeper.plans.fields import composed
from turnkeeper.plans.rules import Fault, Place

MAX_BYTES = 4 * 2**20
_MAX_VALUES = 500_000
_MAX_DEPTH = 20
_PROSE = ("prompt", "approval", "title", "body", "commit_message")
_COMMENT = re.compile(r"[ \t]+(#[^\r\n\0]*)")


class Outline:
    def __init__(self, source: bytes | str, name: str) -> None:
        self.name = name
        self._lines: dict[Place, int] = {}
        self.cuts: list[Fault] = []
        """The texts that a comment may have cut short."""
        self._values = 0
        if len(source) > MAX_BYTES:
            raise InvalidInput(f"{name} is larger than {MAX_BYTES // 2**20} MiB. Split the plan.")
        try:
            top = yaml.compose(source, Loader=yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InvalidInput(f"{name}:{line}: this is not YAML: {error.problem}. {_advice(error)}".strip()) from None
        except yaml.YAMLError:
            raise InvalidInput(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
        except RecursionError:
            raise InvalidInput(f"{name} is nested more than {_MAX_DEPTH} levels deep, which no plan is.") from None
        self.data = top and self._read(top, ())

    def where(self, place: Place) -> str:
        """The file and line of a part, or of the nearest one around it."""
        while place and place not in self._lines:
            place = place[:-1]
        return f"{self.name}:{self._lines.get(place, 1)}"

    def _read(self, node: yaml.Node, place: Place) -> Any:
        self._values += 1
        if len(place) > _MAX_DEPTH or self._values > _MAX_VALUES:
            raise InvalidInput(
                f"{self.where(place)}: with its aliases expanded, a plan may have {_MAX_VALUES} values, "
                f"nested {_MAX_DEPTH} levels deep."
            )
        if not node.tag.startswith("tag:yaml.org,2002:") or node.tag.startswith("tag:yaml.org,2002:python"):
            raise InvalidInput(f"{self.where(place)}: YAML reads a value that starts with ! as a tag. Quote it.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            self._lines |= {(*place, number): item.start_mark.line + 1 for number, item in enumerate(node.value)}
            return [self._read(item, (*place, number)) for number, item in enumerate(node.value)]
        if node.end_mark.index - node.start_mark.index > len(node.value) and _starts_with_a_bang(node):
            raise InvalidInput(f"{self.where(place)}: YAML drops a ! that starts a value. Quote the value.")
        self._note_a_cut(node, place)
        return None if node.tag.endswith(":null") else node.value

    def _note_a_cut(self, node: Any, place: Place) -> None:
        end = node.end_mark
        if node.style is None and node.value and (comment := _COMMENT.match(end.buffer, end.pointer)):
            is_prose = bool(place) and (place[-1] in _PROSE or "each" in place)
            if (is_prose and place[-1] not in ("files", "run", "key")) or comment[1][1:2].strip():
                cause = f"YAML takes {comment[1]!r:.60} for a comment, so the value ends with {node.value[-30:]!r}."
                self.cuts.append(Fault(place, f"{cause} Quote the value, with or without that."))

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise InvalidInput(f"{self.name}:{line}: a key must be a word. Quote a value that starts with a brace.")
            if node.flow_style and own and _has_no_colon(key, value):
                raise InvalidInput(
                    f"{self.name}:{line}: between braces a comma ends a value, so {key.value!r:.60} is cut off. "
                    "Quote the value that it belongs to."
                )
            key.value = composed(key.value)
            if key.value in own:
                first = self._lines[*place, key.value]
                raise InvalidInput(f'{self.name}:{line}: duplicate key "{key.value}": line {first} has it. Remove one.')
            self._lines[*place, key.value] = line
            own[key.value] = self._read(value, (*place, key.value))
        sources = own.pop("<<", [])
        for source in reversed(sources if isinstance(sources, list) else [sources]):
            if not isinstance(source, dict):
                raise InvalidInput(f"{self.where((*place, '<<'))}: only a mapping can be merged with <<.")
            merged |= source
        return merged | own


def _has_no_colon(key: Any, value: Any) -> bool:
    is_blank = value.value == "" and value.style is None
    return is_blank and ":" not in key.end_mark.buffer[key.end_mark.pointer : value.start_mark.pointer]


def _starts_with_a_bang(node: yaml.Node) -> bool:
    text, start = node.start_mark.buffer or "", node.start_mark.pointer
    return text.startswith("!", start) and not text.startswith("!!", start)


def _advice(error: yaml.MarkedYAMLError) -> str:
    if "'\\t'" in str(error.problem):
        return "Indent with spaces."
    return "Check the indentation, and quote a value that holds a colon, a comma or braces."

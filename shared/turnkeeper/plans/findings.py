"""What a reviewer answers."""

from __future__ import annotations

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, PositiveInt, ValidationError, model_validator

from turnkeeper.errors import InvalidInput
from turnkeeper.plans import fields
from turnkeeper.starts import explain


class Finding(BaseModel, use_attribute_docstrings=True):
    severity: Literal["info", "low", "medium", "high", "critical"]
    file: fields.InsidePath
    """Relative to the top of the repository."""
    sha256: fields.Sha256
    """Of the file as it was reviewed: sha256sum FILE"""
    lines: Annotated[
        list[PositiveInt],
        Field(min_length=1, max_length=2),
        BeforeValidator(lambda value: [value] if isinstance(value, int) else value),
    ]
    """The first line and the last."""
    evidence: str = Field(min_length=1, max_length=10_000)
    """What is wrong, and what shows it."""

    def __str__(self) -> str:
        return f"{self.file}:{'-'.join(map(str, dict.fromkeys(self.lines)))} ({self.severity}): {self.evidence}"


class Review(BaseModel):
    """A reviewer's answer. `warn` and `fail` need at least one finding."""

    verdict: Literal["pass", "warn", "fail"]
    summary: str = Field(default="", max_length=10_000)
    findings: list[Finding] = Field(default=[], max_length=200)

    @model_validator(mode="after")
    def _says_why(self) -> Self:
        if self.verdict != "pass" and not self.findings:
            raise ValueError(f"the verdict {self.verdict} needs a finding")
        return self


def parse(answer: Any) -> Review:
    """In a text, the answer is the last JSON object that has a verdict."""
    try:
        return Review.model_validate(_last_verdict(answer) if isinstance(answer, str) else answer)
    except ValidationError as error:
        raise InvalidInput(explain(error).replace("Value error, ", "")) from None


def parse_reported(verdict: str, reason: str, findings: str | None) -> Review:
    """From `turnkeeper verdict`, whose file holds a list of findings or a whole answer."""
    try:
        given = json.loads(findings or "[]")
    except (ValueError, RecursionError):
        raise InvalidInput("its findings are not JSON") from None
    listed = given.get("findings") if isinstance(given, dict) else given
    return parse({"verdict": verdict, "summary": reason, "findings": listed})


def _last_verdict(text: str) -> Any:
    found, end = None, 0
    for start in re.finditer(r'\{\s*"(verdict|summary|findings)"', text):
        if start.start() >= end:
            try:
                found, end = json.JSONDecoder().raw_decode(text, start.start())
            except (ValueError, RecursionError):
                found = None  # An earlier answer does not stand in for a broken one.
    if found is None:
        raise InvalidInput("it has no whole JSON object with a verdict")
    return found

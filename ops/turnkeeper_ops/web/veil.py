"""Keeps the fleet's workers and hosts from a token that is bound to a tenant."""

from __future__ import annotations

import re
from typing import Any, TypeVar

from pydantic import BaseModel

from turnkeeper import Event, RunError, RunInfo
from turnkeeper.plans.progress import JobProgress

T = TypeVar("T")

_OF_THE_FLEET = ("worker", "host", "boot", "pid", "started", "path")
_HOST = re.compile(r"(\bhost,?) [0-9a-f]{12}\b,?")


def text(words: str) -> str:
    return _HOST.sub("host", words)


def hide(value: T) -> T:
    """In place, in the runs and events anywhere inside a value. What users and models have written stays as it is."""
    match value:
        case Event():
            value.data = {name: _in_data(each) for name, each in value.data.items() if name not in _OF_THE_FLEET}
        case RunError():
            value.message = text(value.message)
        case BaseModel():
            if isinstance(value, RunInfo):
                value.worker, value.reason = None, value.reason and text(value.reason)
            if isinstance(value, JobProgress):
                value.blocker = value.blocker and text(value.blocker)
            hide([each for name, each in value if name not in ("output", "waiting_for")])
        case list():
            for each in value:
                if isinstance(each, BaseModel | list):
                    hide(each)
    return value


def _in_data(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _in_data(each) for name, each in value.items()}
    return text(value) if isinstance(value, str) else value

"""Checks the arguments of a start, and turns them into a run to store."""

from __future__ import annotations

import json
import os
import re
import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, Unpack, get_args

from pydantic import Secret, SecretBytes, SecretStr, TypeAdapter, ValidationError

from turnkeeper import budget, kinds, times
from turnkeeper.budget import Budget
from turnkeeper.encoding import BY_ALIAS, BY_NAME, checked, digest, dumps
from turnkeeper.errors import InvalidInput, RunNotFound
from turnkeeper.redaction import is_secret_header

if TYPE_CHECKING:
    from pydantic_ai import ModelMessage, ModelSettings, UsageLimits, UserContent

Prompt: TypeAlias = "str | Sequence[UserContent] | None"

OnBusy: TypeAlias = Literal["queue", "interrupt", "reject"]

MAX_LABEL_LENGTH = 200
MAX_LABELS = 32
_NAME = re.compile(r"\w[\w .:/-]*")


class StartOptions(TypedDict, total=False):
    """The keyword arguments of `start`. docs/reference.md describes each."""

    input: Any
    key: str | None
    tenant: str | None
    thread: str | None
    on_busy: OnBusy | None
    deps: Any
    message_history: Sequence[ModelMessage] | None
    model: str | None
    model_settings: ModelSettings | None
    usage_limits: UsageLimits | Mapping[str, Any] | None
    max_turns: int | None
    stream: bool
    chat: bool
    answer_timeout: times.Duration | None
    delay: times.Duration | datetime | None
    deadline: times.Duration | datetime | None
    budget: Budget | None
    priority: int
    groups: Sequence[str]
    labels: Mapping[str, str]


def new_id() -> str:
    """A version 7 UUID. Ids that grow with time keep the live part of every index small.

    It has the fraction of its millisecond too, since lists put runs that were stored at once in the order of their ids.
    """
    milliseconds, fraction = divmod(time.time_ns() * 2**12 // 10**6, 2**12)
    random = int.from_bytes(os.urandom(8)) >> 2
    return str(uuid.UUID(int=milliseconds << 80 | 0x7 << 76 | fraction << 64 | 2 << 62 | random))


def parse_id(run_id: object) -> str:
    try:
        return str(uuid.UUID(str(run_id)))
    except ValueError:
        raise RunNotFound(
            f"There is no run {run_id!r:.80}: a run's id is a UUID. `turnkeeper ls` lists them."
        ) from None


@dataclass(frozen=True)
class NewRun:
    kind: str
    name: str
    records: dict[str, str]
    fingerprint: str
    key: str | None = None
    tenant: str | None = None
    id: str = field(default_factory=new_id)
    labels: dict[str, str] = field(default_factory=dict)
    priority: int = 0
    subjects: list[str] = field(default_factory=list)
    """What limits can name, as far as the start says: its groups, and its model if it names one."""
    budget: dict[str, float] | None = None
    delay: float | datetime | None = None
    deadline: float | datetime | None = None
    queue: str | None = None
    """None is that of the agent with its name."""
    pinned: bool = False
    thread: str | None = None
    on_busy: OnBusy = "queue"
    watched: bool = False
    """A follower is expected. Marking the run later would send its turn's next write the slow way, under its lock."""


def agent_run(name: str, prompt: Prompt = None, **options: Unpack[StartOptions]) -> NewRun:
    """Only a worker knows what the name stands for, so the run's first turn may correct its kind."""
    if unknown := options.keys() - StartOptions.__annotations__.keys():
        raise InvalidInput(f"start has no option {min(unknown)!r}. It has: {', '.join(StartOptions.__annotations__)}.")
    check_name(name)
    if prompt is not None and options.get("input") is not None:
        raise InvalidInput("A start takes a prompt or an `input`, and this one has both. Put the text in the input.")
    given = {
        "prompt": prompt_data(prompt),
        "input": without_secrets(options.get("input"), "input", BY_NAME),
        "deps": without_secrets(options.get("deps"), "deps"),
        "model": _model(options.get("model")),
        "model_settings": _model_settings(options.get("model_settings")),
        "usage_limits": _usage_limits(options.get("usage_limits")),
        "max_turns": _whole_number("max_turns", options.get("max_turns"), 1, 10**9),
        "stream": _typed(bool, options.get("stream"), "stream") or None,
        "chat": _typed(bool, options.get("chat"), "chat") or None,
        "answer_timeout": times.optional_seconds(options.get("answer_timeout"), "answer_timeout"),
    }
    history = _history(options.get("message_history"))
    given["history"] = len(history) or None
    records = {"input": dumps({field: value for field, value in given.items() if value is not None})}
    if history:
        records["history"] = dumps(history)
    same_input = [name, json.loads(records["input"]), [_timeless(message) for message in history]]
    thread, on_busy = _thread(options)
    return NewRun(
        kind=(kinds.AGENT if options.get("input") is None else kinds.WORKFLOW).name,
        name=name,
        records=records,
        fingerprint=digest(json.dumps(same_input + [thread] * bool(thread), sort_keys=True)),
        subjects=group_subjects(options.get("groups")) + model_subjects(given["model"]),
        thread=thread,
        on_busy=on_busy,
        watched=bool(given["stream"]),
        **general_options(options),
    )


def _thread(options: StartOptions) -> tuple[str | None, OnBusy]:
    thread, on_busy = check_label("thread", options.get("thread")), options.get("on_busy")
    if on_busy not in (None, *get_args(OnBusy)):
        raise InvalidInput(f"on_busy is one of {', '.join(get_args(OnBusy))}, not {on_busy!r:.80}.")
    if on_busy and thread is None:
        raise InvalidInput("on_busy says what to do when a thread is busy, so it needs a thread.")
    if thread and options.get("chat"):
        raise InvalidInput("A thread has one run for each message, and a chat is one run for all. Leave chat out.")
    return thread, on_busy or "queue"


def general_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `NewRun` that every kind has."""
    amounts = budget.parse(options.get("budget") or {})
    return {
        "key": check_label("key", options.get("key")),
        "tenant": check_label("tenant", options.get("tenant")),
        "labels": check_labels(options.get("labels")),
        "priority": _whole_number("priority", options.get("priority"), -100, 100) or 0,
        "budget": {name: limit for name, limit in amounts.items() if limit is not None} or None,
        "delay": times.moment(options.get("delay"), "delay"),
        "deadline": times.moment(options.get("deadline"), "deadline"),
    }


def group_subjects(groups: Sequence[str] | None) -> list[str]:
    names = _at_most("groups", _typed(list[str], groups, "groups") or [])
    return [f"group:{check_label('A group', name)}" for name in sorted(set(names))]


def model_subjects(model: str | None) -> list[str]:
    return [f"model:{model}", f"provider:{model.partition(':')[0]}"] if model else []


def check_labels(labels: Mapping[str, str] | None) -> dict[str, str]:
    pairs: dict[str, str] = _at_most("labels", _typed(dict[str, str], labels, "labels") or {})
    for text in (*pairs, *pairs.values()):
        check_label("A label", text)
    return pairs


def _at_most(what: str, items: Any) -> Any:
    if len(items) > MAX_LABELS:
        raise InvalidInput(f"A run can have {MAX_LABELS} {what}, and this one has {len(items)}.")
    return items


def check_name(name: object) -> None:
    if not (isinstance(name, str) and len(name) <= MAX_LABEL_LENGTH and _NAME.fullmatch(name)):
        raise InvalidInput(
            f"{name!r:.80} cannot be an agent's name. "
            f"Use up to {MAX_LABEL_LENGTH} letters, digits, spaces and any of _ . : / -"
        )


def check_label(what: str, text: str | None) -> str | None:
    if text is not None and not (isinstance(text, str) and 0 < len(text) <= MAX_LABEL_LENGTH and text.isprintable()):
        raise InvalidInput(
            f"{what} must be a string of 1 to {MAX_LABEL_LENGTH} printable characters, not {text!r:.80}."
        )
    return text


def thread_key(tenant: str | None, thread: str) -> tuple[str, str]:
    """What the store finds a thread by."""
    return check_label("tenant", tenant) or "", check_label("thread", thread or "") or ""


def prompt_data(prompt: Prompt, what: str = "The prompt") -> Any:
    if prompt is None or isinstance(prompt, str):
        return checked(prompt, what)
    if not isinstance(prompt, list | tuple):
        raise InvalidInput(
            f"{what} must be a string or a list of content, not a {type(prompt).__name__}. "
            "A workflow takes any other value as input=..."
        )
    # Pydantic AI takes a second to import, so only the starts that use its types load it.
    from pydantic_ai import ModelRequest, UserPromptPart

    part: Any = {"part_kind": "user-prompt", "content": checked(prompt, what)}
    [request] = _messages([{"kind": "request", "parts": [part]}], what)
    assert isinstance(request, ModelRequest) and isinstance(request.parts[0], UserPromptPart)
    return _message_data([request], what)[0]["parts"][0]["content"]


def without_secrets(given: Any, what: str, form: Mapping[str, Any] = BY_ALIAS) -> Any:
    """Like `checked`. It refuses a secret, which JSON would turn into stars."""

    def settled(value: Any) -> Any:
        if isinstance(value, SecretStr | SecretBytes | Secret):
            raise InvalidInput(
                f"{what} cannot hold a secret, as it would be stored. Let the worker read it where it is needed."
            )
        if isinstance(value, dict):
            return {key: settled(item) for key, item in value.items()}
        if isinstance(value, set | frozenset):  # Its order differs between processes, and a key compares inputs.
            return sorted(map(settled, value), key=repr)
        return [settled(item) for item in value] if isinstance(value, list | tuple) else value

    data = checked(given, what, form=form)
    if not isinstance(data, dict | list) and not isinstance(given, SecretStr | SecretBytes | Secret):
        return data
    fields = _adapter(Any).dump_python(given, **form)
    # A model's own JSON serialisers win over this second look.
    return again if _same_but_for_order(again := checked(settled(fields), what), data) else data


def _same_but_for_order(left: Any, right: Any) -> bool:
    return bool(left == right) or Counter(dumps(left)) == Counter(dumps(right))


def _model_settings(given: Any) -> Any:
    if given is None:
        return None
    settings = without_secrets(_typed(dict | None, given, "model_settings"), "model_settings")
    headers = _typed(dict | None, settings.get("extra_headers"), "extra_headers") or {}
    if secret := next((name for name, value in headers.items() if is_secret_header(name, str(value))), None):
        raise InvalidInput(
            f"model_settings would be stored, and its header {secret!r:.80} holds a secret. Give it to the agent in "
            "the worker's code instead: in the agent's own model_settings, or in its client's default headers."
        )
    return settings


def _history(messages: Sequence[ModelMessage] | None) -> list[dict[str, Any]]:
    return _message_data(_messages(messages, "message_history"), "message_history") if messages else []


def _messages(messages: Any, what: str) -> list[ModelMessage]:
    from pydantic_ai import ModelMessagesTypeAdapter

    return _typed(ModelMessagesTypeAdapter, messages, what)  # type: ignore[no-any-return]


def _message_data(messages: list[ModelMessage], what: str) -> list[dict[str, Any]]:
    from pydantic_ai import ModelMessagesTypeAdapter

    return checked(messages, what, ModelMessagesTypeAdapter)  # type: ignore[no-any-return]


def _timeless(message: dict[str, Any]) -> Any:
    """A history that is built again for a repeated start differs only in its timestamps."""
    return message | {"timestamp": None, "parts": [part | {"timestamp": None} for part in message["parts"]]}


def _model(model: object) -> str | None:
    if model is not None and not isinstance(model, str):
        raise InvalidInput(
            f'model must be a name such as "anthropic:claude-sonnet-5-5", not a {type(model).__name__}. '
            "A model object cannot travel to a worker: give it to the Agent there."
        )
    return check_label("model", model)


def _usage_limits(limits: UsageLimits | Mapping[str, Any] | None) -> Any:
    if limits is None:
        return None
    from pydantic_ai import UsageLimits

    if isinstance(limits, Mapping):
        if unknown := limits.keys() - UsageLimits.__dataclass_fields__.keys():
            raise InvalidInput(
                f"usage_limits has no {min(unknown)!r}. It has: {', '.join(UsageLimits.__dataclass_fields__)}."
            )
        limits = {"request_limit": None, **limits}
    return checked(_typed(UsageLimits, limits, "usage_limits"), "usage_limits")


def _whole_number(what: str, number: int | None, least: int, most: int) -> int | None:
    if number is not None and (type(number) is not int or not least <= number <= most):
        raise InvalidInput(f"{what} must be a whole number of at least {least} and at most {most}, not {number!r:.80}.")
    return number


def _typed(shape: Any, value: Any, what: str) -> Any:
    if value is None:
        return None
    try:
        return (shape if isinstance(shape, TypeAdapter) else _adapter(shape)).validate_python(value)
    except ValidationError as error:
        raise InvalidInput(f"{what} is not valid: {explain(error)}") from None


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def explain(error: ValidationError, skip: int = 0) -> str:
    """The first few faults, without the values, which may be secret."""
    faults = error.errors()[:3]
    return "; ".join(f"{'.'.join(map(str, each['loc'][skip:]))}: {each['msg']}".removeprefix(": ") for each in faults)

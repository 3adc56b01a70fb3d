"""What a front end's protocol provides: reading its requests, and writing an answer in its events."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from turnkeeper.encoding import digest, dumps
from turnkeeper.errors import InvalidInput
from turnkeeper.model import Request, Status
from turnkeeper.starts import explain
from turnkeeper.store.thread.exchanges import Call, Exchange

M = TypeVar("M", bound=BaseModel)

OF_A_START = "-prompt"
"""After its run's id, it is the id of a message that did not come through a chat."""


class Decision(NamedTuple):
    request: str
    approves: bool
    reason: str | None = None


@dataclass
class Posted:
    """All that counts of a request. The history in it is the browser's own claim, so the model never sees that."""

    thread: str | None = None
    message_id: str | None = None
    content: list[Any] = field(default_factory=list)
    """The new message's texts and files."""
    decisions: list[Decision] = field(default_factory=list)
    run_id: str | None = None
    """Of the answer that the front end goes on with."""
    regenerates: bool = False
    deps: Any = None


class Writer(ABC):
    """One response. It knows what the front end shows of the answer, and its events gather until they are taken."""

    headers: ClassVar[dict[str, str]] = {}

    def __init__(self) -> None:
        self.posted = Posted()
        self.texts: dict[str, str] = {}
        """Those on screen, by key."""
        self.calls: dict[str, bool] = {}
        """Whether each call on screen has its result there."""
        self._events: list[str] = []

    def take(self) -> str:
        events, self._events = self._events, []
        return "".join(events)

    @abstractmethod
    def read(self, body: Any) -> None:
        """Fill in `posted`, and what the front end says that it shows."""

    @staticmethod
    @abstractmethod
    def history(exchanges: list[Exchange]) -> list[dict[str, Any]]:
        """In the form of the front end's messages."""

    @abstractmethod
    def begin(self, exchange: Exchange, history: Callable[[], list[Exchange]]) -> None: ...

    @abstractmethod
    def write(self, key: str, text: str) -> None:
        """Begin a text, or add to it."""

    @abstractmethod
    def end_text(self, key: str) -> None: ...

    @abstractmethod
    def retract(self, key: str) -> None:
        """The text is not part of the answer after all."""

    @abstractmethod
    def call(self, call: Call) -> None: ...

    @abstractmethod
    def result(self, call: Call) -> None: ...

    @abstractmethod
    def status(self, facts: dict[str, Any]) -> None: ...

    @abstractmethod
    def ask(self, approvals: list[tuple[Request, Call | None]]) -> None:
        """End the response. The decisions come in the next request."""

    @abstractmethod
    def finish(self, status: Status) -> None: ...

    @abstractmethod
    def fail(self, message: str) -> None: ...

    def note_decision(self, decision: Decision, *, has_counted: bool) -> None:  # noqa: B027 (only one shows them)
        """Before `begin`."""

    def nothing_in_flight(self, history: Callable[[], list[Exchange]]) -> str | None:
        """The whole response to a front end that asks for the answer in flight. None is status 204."""
        return None


def parsed(shape: type[M], body: Any) -> M:
    try:
        return shape.model_validate(body)
    except ValidationError as error:
        raise InvalidInput(f"The request is not in this chat's protocol: {explain(error)}") from None


def key_of(thread: str, message_id: str) -> str:
    """A key is unique in a tenant, and a front end's id only in its chat."""
    return f"chat:{digest(thread)[:16]}:{message_id}"


def message_id_of(exchange: Exchange) -> str:
    key = exchange.key or ""
    return key.split(":", 2)[-1] if key.startswith("chat:") else exchange.run_id + OF_A_START


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else dumps(result)

"""What the scripted model is to do in one run. It travels as the run's prompt."""

import asyncio
import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

PAGE_BYTES = 2048


class Note(NamedTuple):
    turn: int
    at: float


class Piece(NamedTuple):
    """Some of a streamed answer, and when its reader got it."""

    at: float
    text: str


@dataclass(frozen=True)
class Script:
    turns: int
    """Each calls the tool once, but for the last, which answers."""
    folder: str | None = None
    """Where the model notes its requests, and looks for leave to answer."""
    wait: float = 0
    held: bool = False
    """The model does not answer a turn until it is released."""
    first: int = 1
    """Turns before this one are not noted, do not wait and are not held."""
    tokens: int = 0
    """The length of a streamed answer, which takes one turn."""
    children: int = 0

    TOKENS_A_SECOND: ClassVar[int] = 50

    @classmethod
    def parse(cls, prompt: str) -> Self:
        return cls(int(prompt)) if prompt.isdigit() else cls(**json.loads(prompt))

    @property
    def prompt(self) -> str:
        return str(self.turns) if self == Script(self.turns) else json.dumps(asdict(self))

    def check(self, answer: str) -> None:
        if answer != (expected := answer_to((self.turns - 1) * PAGE_BYTES)):
            raise RuntimeError(f"A run answered {answer!r}, not {expected!r}.")

    def check_stream(self, pieces: list[Piece]) -> None:
        moments = [float(token) for token in "".join(piece.text for piece in pieces).split()]
        if [round((each - moments[0]) * self.TOKENS_A_SECOND) for each in moments] != [*range(self.tokens)]:
            raise RuntimeError(f"A stream did not have its {self.tokens} tokens in order: {moments}")

    async def think(self, turn: int) -> None:
        if turn < self.first:
            return
        self.note("asked", turn)
        if self.wait:
            await asyncio.sleep(self.wait)
        while self.held and not Path(self.folder, f"released-{turn}").exists():
            await asyncio.sleep(0.25)

    def release(self, turn: int) -> None:
        Path(self.folder, f"released-{turn}").touch()

    def note(self, what: str, turn: int = 0) -> None:
        if self.folder:
            with Path(self.folder, what).open("a") as file:
                file.write(json.dumps(Note(turn, time.time())) + "\n")

    def notes(self, what: str = "asked") -> list[Note]:
        path = Path(self.folder, what)
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [Note(*json.loads(line)) for line in lines]


def answer_to(bytes_read: int) -> str:
    return f"Read {bytes_read} bytes"


def token_due(moment: float) -> str:
    """A token says when it was due, so that its reader can tell how late it is."""
    return f"{moment:.4f} "


def lateness(pieces: list[Piece]) -> list[float]:
    """In seconds, for each token."""
    return [piece.at - float(token) for piece in pieces for token in piece.text.split()]

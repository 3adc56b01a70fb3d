"""What the scripted model is to do in one run. It travels as the run's prompt."""

import asyncio
import base64
import json
import os
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Self

PAGE_BYTES = 2048


class Note(NamedTuple):
    turn: int
    at: float
    pid: int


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

    @classmethod
    def parse(cls, prompt: str) -> Self:
        return cls(int(prompt)) if prompt.isdigit() else cls(**json.loads(prompt))

    @property
    def prompt(self) -> str:
        return str(self.turns) if self == Script(self.turns) else json.dumps(asdict(self))

    def check(self, answer: str) -> None:
        if answer != (expected := answer_to((self.turns - 1) * PAGE_BYTES)):
            raise RuntimeError(f"A run answered {answer!r}, not {expected!r}.")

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
                file.write(json.dumps(Note(turn, time.time(), os.getpid())) + "\n")

    def notes(self, what: str = "asked") -> list[Note]:
        path = Path(self.folder, what)
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [Note(*json.loads(line)) for line in lines]


async def fetch(page: int) -> str:
    """Fetch one page."""
    # Random, so that neither compression nor storing by content can shrink it.
    return base64.b64encode(os.urandom(PAGE_BYTES * 3 // 4)).decode()


def answer_to(bytes_read: int) -> str:
    return f"Read {bytes_read} bytes"

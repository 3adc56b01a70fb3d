"""What the scripted model can do with one request."""

from dataclasses import dataclass, field

# Every answer counts these tokens. The uncached ones come on top of the cached ones.
UNCACHED, CACHE_READ, CACHE_WRITE, OUTPUT = 100, 40, 10, 20


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Shell:
    """Calls the CLI's shell tool."""

    command: str
    saying: str = ""


@dataclass(frozen=True)
class Write:
    """Calls the CLI's own tool for making a file. A relative path is in the workspace."""

    path: str
    content: str


@dataclass(frozen=True)
class Call:
    """Calls any tool of one CLI by its name."""

    tool: str
    arguments: dict[str, object]


@dataclass(frozen=True)
class Refuse:
    status: int
    kind: str
    message: str
    headers: dict[str, str] = field(default_factory=dict)
    details: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Hang:
    """Answers nothing until the server closes."""


Answer = Say | Shell | Write | Call
Step = Answer | Refuse | Hang

"""An ordinary Pydantic AI agent whose tools inspect a folder.

    turnkeeper run examples/auditor.py "Audit the folder ."
    turnkeeper run examples/auditor.py "Audit the folder ." --model anthropic:claude-sonnet-5-5

The tools are real. The model is scripted unless --model names a real one, so no API key is needed.
"""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pydantic_ai import Agent, ModelMessage, ModelResponse, ModelRetry, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

SKIPPED = {"node_modules", "__pycache__", "venv"}
MOST_FILES = 20_000


def files_in(folder: str) -> Iterator[Path]:
    if not Path(folder).is_dir():
        raise ModelRetry(f"{folder} is not a folder.")
    found = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in SKIPPED)
        for path in (Path(parent, name) for name in sorted(names)):
            if path.is_file() and (found := found + 1) <= MOST_FILES:
                yield path


def lines_matching(folder: str, pattern: str) -> list[str]:
    return [
        f"{path}:{number}"
        for path in files_in(folder)
        if path.stat().st_size < 1_000_000 and os.access(path, os.R_OK)
        for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1)
        if re.search(pattern, line)
    ][:20]


def count_files(folder: str) -> dict[str, int]:
    """Count a folder's files by extension."""
    return dict(Counter(path.suffix or "other" for path in files_in(folder)).most_common())


def largest_files(folder: str) -> list[str]:
    """List the three largest files."""
    paths = sorted(files_in(folder), key=lambda path: -path.stat().st_size)
    return [f"{path} ({path.stat().st_size:,} bytes)" for path in paths[:3]]


def find_secrets(folder: str) -> list[str]:
    """List the lines that look like a private key or a password written into the code."""
    return lines_matching(folder, r"-{5}BEGIN .*PRIVATE KEY|(?i:password|api_key)\s*=\s*['\"][^'\"]{8,}")


def find_open_work(folder: str) -> list[str]:
    """List the comments that mark unfinished work."""
    return lines_matching(folder, r"(#|//)\s*(TODO|FIXME)\b")


async def script(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """The scripted model. It audits the folder that the prompt ends with, and reports what the tools found."""
    await asyncio.sleep(0.7)  # Like a real model, it leaves time to press Ctrl-C.
    parts = [part for message in messages for part in message.parts]
    prompt = next((str(part.content) for part in parts if part.part_kind == "user-prompt"), "")
    endings = [prompt[start.start() :] for start in re.finditer(r"(?<!\S)\S", prompt)]
    folder = next((ending for ending in endings if os.path.isdir(ending)), ".")  # noqa: PTH112 (long text is no error)
    found = {part.tool_name: part.content for part in parts if isinstance(part, ToolReturnPart)}
    for tools in (["count_files"], ["largest_files", "find_open_work"], ["find_secrets"]):
        if tools[0] not in found:
            return ModelResponse([ToolCallPart(tool, {"folder": folder}) for tool in tools])
    counts = found["count_files"]
    report = [
        f"Audit of {folder} (scripted model, real tools)",
        f"Files: {sum(counts.values())} ({', '.join(f'{count} {kind}' for kind, count in list(counts.items())[:4])})",
        f"Largest: {', '.join(found['largest_files']) or 'none'}",
        f"Unfinished work: {', '.join(found['find_open_work']) or 'none'}",
        f"Possible secrets: {', '.join(found['find_secrets']) or 'none'}",
    ]
    return ModelResponse([TextPart("\n".join(report))])


auditor = Agent(
    FunctionModel(script, model_name="scripted"),
    name="auditor",
    instructions="Audit the folder that the user names. Use each tool once, then report briefly.",
    tools=[count_files, largest_files, find_secrets, find_open_work],
)

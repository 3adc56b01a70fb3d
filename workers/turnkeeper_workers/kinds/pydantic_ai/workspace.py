"""The tools of a registered agent that works on a job's stage. They reach the job's workspace and nothing else."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

from pydantic_ai import FunctionToolset

from turnkeeper import spool
from turnkeeper.redaction import excerpt
from turnkeeper_workers.coding.command.order import CommandOrder, Result, command_run
from turnkeeper_workers.kinds.pydantic_ai.versions import ToolFailed
from turnkeeper_workers.steps.children import run_to_its_end
from turnkeeper_workers.steps.context import current_call

_LONGEST_FILE = 8 * 2**20
_LINES_A_READ = 2000
_CHARACTERS_A_READ = 100_000
_LISTED = 1000


class WorkspaceTools:
    def __init__(self, given: dict[str, Any]) -> None:
        self._commands = CommandOrder.model_validate(given["commands"])
        self._top = Path(self._commands.folder)
        self._given = given

    def toolset(self) -> FunctionToolset[Any]:
        tools: list[Any] = [self.read_file, self.list_files, self.shell]
        if not self._given["read_only"]:
            tools += [self.write_file, self.edit_file, self.report_verdict]
        return FunctionToolset(tools, id="turnkeeper_workspace")

    def read_file(self, path: str, first_line: int = 1) -> dict[str, Any]:
        """Read up to 2000 lines of a file in the workspace, and the SHA-256 of all of it."""
        content = self._read(path)
        lines = content.decode(errors="replace").splitlines(keepends=True)
        text = "".join(lines[max(first_line - 1, 0) :][:_LINES_A_READ])[:_CHARACTERS_A_READ]
        return {"text": text, "lines": len(lines), "sha256": hashlib.sha256(content).hexdigest()}

    def list_files(self, path: str = ".") -> list[str]:
        """List a folder of the workspace. Folders end with a slash."""
        with _told_to_the_model(path):
            found = sorted(
                each.name + "/" * each.is_dir() for each in self._top.joinpath(*self._inside(path)).iterdir()
            )
        return [name for name in found if name != ".git/"][:_LISTED]

    def write_file(self, path: str, content: str) -> str:
        """Create or replace a file in the workspace."""
        self._write(path, content.encode(errors="replace"))
        return f"Wrote {path}."

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace the one place in a file that holds `old` with `new`."""
        content, (before, after) = self._read(path), (text.encode(errors="replace") for text in (old, new))
        # This call may be a repeat after a crash, and an edit that is made twice is another edit.
        mark = Path(self._given["verdict"]).with_name(
            hashlib.sha256(current_call().idempotency_key.encode()).hexdigest()
        )
        if spool.take(mark) != hashlib.sha256(content).hexdigest():
            if content.count(before) != 1:
                raise ToolFailed(f"{path} holds that text {content.count(before)} times. It has to be exactly once.")
            content = content.replace(before, after)
            spool.put(mark, hashlib.sha256(content).hexdigest())
            self._write(path, content)
        return f"Edited {path}."

    async def shell(self, command: str) -> dict[str, Any]:
        """Run a shell command in the workspace. Returns its exit status and the end of its output."""
        order = self._commands.model_copy(update={"command": command})
        answer = await run_to_its_end(command_run("shell", order, self._given["queue"]))
        result = Result.model_validate(answer.get("output") or {})
        if result.verdict:
            spool.put(Path(self._given["verdict"]), result.verdict)
        return {"status": result.code, "output": result.tail, "error": (answer.get("error") or {}).get("message")}

    def report_verdict(self, verdict: Literal["pass", "fail"], reason: str) -> str:
        """Say whether the stage has passed, if the task asks for a verdict."""
        spool.put(Path(self._given["verdict"]), {"verdict": verdict, "reason": excerpt(reason, 4000)})
        return "Noted."

    def _read(self, path: str) -> bytes:
        with self._open(path, os.O_RDONLY, "rb") as file:
            if len(content := file.read(_LONGEST_FILE + 1)) > _LONGEST_FILE:
                raise ToolFailed(f"{path} is larger than {_LONGEST_FILE // 2**20} MiB. Use the shell.")
        return content

    def _write(self, path: str, content: bytes) -> None:
        with self._open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, "wb") as file:
            file.write(content)

    def _inside(self, path: str) -> tuple[str, ...]:
        resolved = (self._top / path).resolve()
        if not resolved.is_relative_to(self._top) or ".git" in (parts := resolved.relative_to(self._top).parts):
            raise ToolFailed(f"{path} is outside the workspace, or in its git directory.")
        return parts

    @contextmanager
    def _open(self, path: str, flags: int, mode: str) -> Iterator[IO[bytes]]:
        """One name at a time and through no link, since a command may swap a folder for a link meanwhile."""
        with _told_to_the_model(path), ExitStack() as stack:
            *folders, name = self._inside(path) or (".",)
            here: int | None = None
            for folder in (str(self._top), *folders):
                if flags & os.O_CREAT:
                    with suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=here)
                here = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=here)
                stack.callback(os.close, here)
            descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=here)
            stack.callback(os.close, descriptor)
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise ToolFailed(f"{path} is not a plain file.")
            yield stack.enter_context(os.fdopen(descriptor, mode, closefd=False))


@contextmanager
def _told_to_the_model(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:
        raise ToolFailed(f"{path}: {getattr(error, 'strerror', None) or error}") from None

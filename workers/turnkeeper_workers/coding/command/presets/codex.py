"""Codex, through `codex exec --json`."""

import json
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path

from turnkeeper_workers.coding.command.presets import state
from turnkeeper_workers.coding.command.presets.protocol import Invocation, Task
from turnkeeper_workers.coding.command.presets.reader import Reader, Record, brief, classify, show_call, show_result

_TOOLS = {"command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "web_search"}
_STATUS = re.compile(r"\bstatus:? (\d{3})\b")
_RESET = re.compile(r"try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", re.I)


class Codex(Reader):
    @staticmethod
    def invoke(task: Task) -> Invocation:
        # The mode between these two, workspace-write, can neither commit nor reach the spool. Codex's sandbox needs
        # to write in /tmp, so inside Turnkeeper's it runs no command: there a reviewer needs a read-only workspace.
        sandbox = "read-only" if task.read_only and not task.sandboxed else "danger-full-access"
        argv = [
            *(task.program or ["codex"]),
            "exec",
            "--json",
            f"--sandbox={sandbox}",
            '--config=approval_policy="never"',
            *([f"--model={task.model}"] if task.model else []),
            *([f"--config=model_reasoning_effort={json.dumps(task.effort)}"] if task.effort else []),
            *task.args,
            "-",
        ]
        return Invocation(argv, task.prompt)

    @staticmethod
    def move_state(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
        home = state.locate(environment, "CODEX_HOME", ".codex")
        state.copy_login(home, folder, "auth.json")
        state.copy(home, folder, "config.toml", "*.config.toml", "AGENTS.md", "rules", "skills")
        return {"CODEX_HOME": str(folder)}

    def _read_stderr(self, line: str) -> str:
        if line.startswith("Not inside a trusted directory"):
            self._note("unattended", line)
        return line

    def _read_record(self, record: Record) -> str | None:
        match record.text("type"):
            case "thread.started":
                self.report.session = record.text("thread_id") or None
            case "item.started" if record["item"].text("type") == "command_execution":
                self._recover()
                return show_call("shell", record["item"])
            case "item.completed":
                return self._read_item(record["item"])
            case "error" if message := record.text("message"):
                self._note_error(message)
                return f"Error: {message}"
            case "turn.failed":
                message = record["error"].text("message") or "The turn failed."
                shown = message == self.report.message
                self._note_error(message)
                self.report.finished = True
                return None if shown else f"Error: {message}"
            case "turn.completed":
                if (usage := record["usage"]).fields:
                    self._add(
                        input_tokens=usage.count("input_tokens"),
                        output_tokens=usage.count("output_tokens"),
                        cache_read_tokens=usage.count("cached_input_tokens"),
                        cache_write_tokens=usage.count("cache_write_input_tokens"),
                    )
                self._recover()
                self.report.finished = True
        return None

    def _read_item(self, item: Record) -> str | None:
        kind = item.text("type")
        if kind == "error":  # The turn goes on after such an item.
            return f"Warning: {item.text('message')}"
        self._recover()
        if kind == "agent_message":
            self.report.text = item.text("text") or self.report.text
            return item.text("text")
        if kind not in _TOOLS:
            return None
        self._add(tool_calls=1)
        failed = item.text("status") in ("failed", "declined")
        if kind == "command_execution":
            return show_result(item.text("aggregated_output"), failed=failed)
        paths = " ".join(change.text("path") for change in item.records("changes"))
        return f"> {kind} {brief(paths or item.text('tool') or item.text('query'))}{' (failed)' if failed else ''}"

    def _note_error(self, message: str) -> None:
        status = _STATUS.search(message)
        trouble = classify(int(status[1]) if status else 0, message)
        self._note(trouble, message, _seconds_to_reset(message) if trouble == "rate_limit" else None)


def _seconds_to_reset(message: str) -> float | None:
    """Codex gives the local time without its seconds, and the date only if that is not today."""
    if not (found := _RESET.search(message)):
        return None
    now = datetime.now()
    day = f"{found[1]} {found[2]}" if found[1] else f"{now:%b %d %Y}"
    try:
        reset = datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p") + timedelta(minutes=1)
        return max(0, reset.timestamp() - now.timestamp())
    except (ValueError, OverflowError):
        return None

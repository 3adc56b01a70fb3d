"""OpenCode, through `opencode run --format json`.

Its records have no closing one, and name neither the model nor a retry. Its log, on standard error, has all three.
"""

import glob
import json
import re
from collections.abc import Mapping
from pathlib import Path

from turnkeeper_workers.coding.command.presets import state
from turnkeeper_workers.coding.command.presets.protocol import Invocation, Task
from turnkeeper_workers.coding.command.presets.reader import Reader, Record, brief, classify, show_call, show_result

_READING_COMMANDS = ("git diff", "git log", "git show", "git status", "sha256sum", "cat", "grep", "head", "ls", "wc")
# The plan agent alone would run any command. The last rule that matches wins.
_READING = {
    "edit": "deny",
    "bash": {"*": "deny"}
    | {f"{command} *": "allow" for command in _READING_COMMANDS}
    | {"*>*": "deny", "*--output*": "deny"},
}
_LOG_FIELD = re.compile(r'(?<!\S)([\w.]+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))')
_USAGE_LIMIT = re.compile(r"usage.?limit", re.I)


class OpenCode(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._answered = False
        self._left_loop = False
        self._logged_error = ""

    @staticmethod
    def invoke(task: Task) -> Invocation:
        argv = [
            *(task.program or ["opencode"]),
            "run",
            "--format=json",
            "--auto",
            "--print-logs",
            "--log-level=INFO",
            "--title=Turnkeeper",  # Or it pays a model to think of one.
            *(["--agent=plan"] if task.read_only else []),
            *([f"--model={task.model}"] if task.model else []),
            *([f"--variant={task.effort}"] if task.effort else []),
            *task.args,
        ]
        # OpenCode works in $PWD rather than in its current directory, and would inherit the worker's.
        env = {"PWD": ""} | ({"OPENCODE_PERMISSION": json.dumps(_READING)} if task.read_only else {})
        return Invocation(argv, task.prompt, env)

    @staticmethod
    def move_state(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
        data = state.locate(environment, "XDG_DATA_HOME", ".local/share")
        state.copy_login(data / "opencode", folder / "data/opencode", "auth.json", "mcp-auth.json")
        # OpenCode writes among its settings too. The variable moves those of every program, so the rest are linked.
        config = state.locate(environment, "XDG_CONFIG_HOME", ".config").absolute()
        settings = [path for path in config.glob("opencode/*") if path.name != "node_modules"]
        state.copy(config / "opencode", folder / "config/opencode", *(glob.escape(path.name) for path in settings))
        for path in [*config.glob("*"), *config.glob("opencode/node_modules")]:
            if path.name != "opencode":
                (folder / "config" / path.relative_to(config)).symlink_to(path)
        return {f"XDG_{name.upper()}_HOME": str(folder / name) for name in ("config", "data", "state")}

    def _read_record(self, record: Record) -> str | None:
        self.report.session = self.report.session or record.text("sessionID") or None
        part = record["part"]
        match record.text("type"):
            case "step_start":
                self._answered = False
            case "text" if part.text("text") and not part.flag("synthetic"):
                self.report.text = part.text("text")
                return self.report.text
            case "tool_use":
                self._add(tool_calls=1)
                call = part["state"]
                failed = call.text("status") == "error" or call["metadata"].count("exit") > 0
                result = show_result(call.text("output") or call.text("error"), failed=failed)
                return f"{show_call(part.text('tool'), call['input'])}\n{result}"
            case "step_finish" if part.fields:
                self._count(part)
                self._answered = part.text("reason") != "tool-calls"
                self._close_if_done()
            case "error" if record["error"].fields:
                return self._read_error(record["error"])
        return None

    def _read_stderr(self, line: str) -> str | None:
        if not line.startswith("timestamp="):
            return line
        entry = Record({name: quoted or bare for name, quoted, bare in _LOG_FIELD.findall(line)})
        session, event = entry.text("session.id"), entry.text("message")
        if event == "loop":
            self.report.session = self.report.session or session or None
        if entry.text("small") == "true":  # An errand on the side, which may fail without harm.
            return None
        match event:
            case "stream":  # Each attempt at a request begins with this.
                self._recover()
                self.report.model = self.report.model or f"{entry.text('providerID')}/{entry.text('modelID')}"
            case "exiting loop" if session == self.report.session:  # Subagents have loops too.
                self._left_loop = True
                self._close_if_done()
            case "stream error":
                message = entry.text("error.error")
                if not self.report.finished:
                    self._note(classify(0, message), message)
                    # OpenCode would sleep in silence until the limit ends, which may be days away.
                    self.report.finished = bool(_USAGE_LIMIT.search(message))
                return f"Error: {brief(message)}"
            case "failed" if entry.text("level") == "ERROR":
                self._logged_error = entry.text("error")
                return f"Error: {brief(self._logged_error)}"
        return None

    def _close_if_done(self) -> None:
        """A step's "stop" is not enough: a summary of a long conversation ends the same way, and work goes on.

        The two signs come through different pipes, so either may be read first.
        """
        if self._answered and self._left_loop:
            self._recover()
            self.report.finished = True

    def _count(self, step: Record) -> None:
        tokens = step["tokens"]
        read, written = tokens["cache"].count("read"), tokens["cache"].count("write")
        self._add(
            requests=1,
            input_tokens=tokens.count("input") + read + written,
            output_tokens=tokens.count("output") + tokens.count("reasoning"),
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        if usd := step.number("cost"):  # It is 0 for a model with no price.
            self._add(usd=usd)

    def _read_error(self, error: Record) -> str:
        name, data = error.text("name"), error["data"]
        # With a reference, the record only says to look in the log.
        message = (data.text("ref") and self._logged_error) or data.text("message") or name
        trouble = "login" if name == "ProviderAuthError" else classify(data.count("statusCode"), message)
        wait = data["responseHeaders"].text("retry-after")
        self._note(trouble, message, float(wait) if trouble == "rate_limit" and wait.isdecimal() else None)
        if name != "ContextOverflowError":  # After that one it summarises the conversation and goes on.
            self.report.finished = True
        return f"Error: {message}"

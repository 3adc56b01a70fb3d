"""Claude Code, through `claude --print` with JSON lines both ways."""

import json
import time
from collections.abc import Mapping
from pathlib import Path

from turnkeeper_workers.coding.command.presets import state
from turnkeeper_workers.coding.command.presets.protocol import Invocation, Task, Trouble
from turnkeeper_workers.coding.command.presets.reader import Reader, Record, classify, show_call, show_result

# Tools are allowed by name, because Claude Code refuses to skip its permission checks for root.
_WRITING = ["--permission-mode=acceptEdits", "--allowedTools=Bash,Read,Edit,Write,NotebookEdit,WebFetch,WebSearch"]
# This mode still runs the commands that Claude Code knows to be read-only, such as `git diff` and `sha256sum`.
_READING = ["--permission-mode=dontAsk", "--allowedTools=Read", "--disallowedTools=Edit,Write,NotebookEdit"]
_ENVIRONMENT = {
    # Each of these can wake the agent after a result, which would then not be the closing record.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_CRON": "1",
    "CLAUDE_CODE_DISABLE_WORKFLOWS": "1",
    # The default of 10 spends minutes on a 429, and on a 401 too.
    "CLAUDE_CODE_MAX_RETRIES": "5",
}
_INTERRUPT = {"type": "control_request", "request_id": "turnkeeper", "request": {"subtype": "interrupt"}}
_TROUBLES: dict[str, Trouble] = {
    "rate_limit": "rate_limit",
    "billing_error": "rate_limit",
    "authentication_failed": "login",
}


class ClaudeCode(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._output_tokens: dict[str, int] = {}
        self._limit_ends: float = 0

    @staticmethod
    def invoke(task: Task) -> Invocation:
        argv = [
            *(task.program or ["claude"]),
            "--print",
            "--verbose",
            "--input-format=stream-json",
            "--output-format=stream-json",
            "--include-partial-messages",  # Before the result, only these have the count of output tokens.
            "--permission-prompts=none",
            *(_READING if task.read_only else _WRITING),
            *([f"--model={task.model}"] if task.model else []),
            *([f"--effort={task.effort}"] if task.effort else []),
            *task.args,
        ]
        prompt = {"type": "user", "message": {"role": "user", "content": task.prompt}}
        return Invocation(argv, json.dumps(prompt) + "\n", dict(_ENVIRONMENT), json.dumps(_INTERRUPT) + "\n")

    @staticmethod
    def move_state(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
        settings = state.locate(environment, "CLAUDE_CONFIG_DIR", ".claude")
        state.copy_login(settings, folder, ".credentials.json")
        state.copy(settings, folder, "settings.json", "CLAUDE.md", "agents", "commands", "rules", "skills")
        # By default this file is beside the folder of settings, but it is inside one that the variable names.
        state.copy(state.locate(environment, "CLAUDE_CONFIG_DIR", ""), folder, ".claude.json")
        return {"CLAUDE_CONFIG_DIR": str(folder)}

    def _read_stderr(self, line: str) -> str:
        if line.startswith("--dangerously-skip-permissions cannot be used"):
            self._note("unattended", line)
        return line

    def _read_record(self, record: Record) -> str | None:
        self.report.session = self.report.session or record.text("session_id") or None
        match record.text("type"), record.text("subtype"):
            case "system", "init":
                self.report.model = record.text("model") or None
            case "system", "api_retry":
                status, error = record.count("error_status"), record.text("error")
                self._note(_TROUBLES.get(error) or classify(status, ""), f"{status or 'No answer'}: {error}")
                return f"Retrying after {self.report.message}"
            case "rate_limit_event", _:
                limit = record["rate_limit_info"]
                self._limit_ends = limit.number("resetsAt") if limit.text("status") == "rejected" else 0
            case "stream_event", _ if record["event"].text("type") == "message_delta":
                self._count_output(record.text("api_message_id"), record["event"]["usage"])
            case "assistant", _:
                return self._read_answer(record)
            case "user", _:
                blocks = record["message"].records("content")
                return "\n".join(_show_result(block) for block in blocks if block.text("type") == "tool_result")
            case "result", subtype if subtype:
                return self._close(record)
        return None

    def _read_answer(self, record: Record) -> str | None:
        message, own = record["message"], not record.text("parent_tool_use_id")
        if error := record.text("error"):
            # Claude Code wrote this message, not the model. The result repeats its words.
            if own:
                self._note(_TROUBLES.get(error, "error"), error)
            return None
        self._recover()
        self._count(message)
        shown = []
        for block in message.records("content"):
            if block.text("type") == "tool_use":
                self._add(tool_calls=1)
                shown.append(show_call(block.text("name"), block["input"]))
            elif text := block.text("text"):
                shown.append(text)
                if own:
                    self.report.text = text
        return "\n".join(shown)

    def _count(self, message: Record) -> None:
        """A message comes once for each of its blocks, with the same usage each time."""
        name, usage = message.text("id"), message["usage"]
        if not name or name in self._output_tokens or message.text("model") == "<synthetic>":
            return
        read, written = usage.count("cache_read_input_tokens"), usage.count("cache_creation_input_tokens")
        taken = usage.count("input_tokens") + read + written
        self._add(requests=1, input_tokens=taken, cache_read_tokens=read, cache_write_tokens=written)
        self._output_tokens[name] = 0
        self._count_output(name, usage)

    def _count_output(self, message: str, usage: Record) -> None:
        if message in self._output_tokens:
            more = max(0, usage.count("output_tokens") - self._output_tokens[message])
            self._output_tokens[message] += more
            self._add(output_tokens=more)

    def _close(self, result: Record) -> str | None:
        self._total([Record(model) for model in result["modelUsage"].fields.values()])
        failed = result.flag("is_error") and not result.text("terminal_reason").startswith("aborted")
        if failed:
            errors = result.fields.get("errors")
            message = result.text("result") or (" ".join(map(str, errors)) if isinstance(errors, list) else "")
            trouble = self.report.trouble or "error"
            if trouble == "error":
                trouble = classify(result.count("api_error_status"), "")
            wait = max(0, self._limit_ends - time.time()) if self._limit_ends and trouble == "rate_limit" else None
            self._note(trouble, message or result.text("subtype"), wait)
        else:
            self._recover()
            self.report.text = result.text("result") or self.report.text
        self.report.finished = True
        return f"Error: {self.report.message}" if failed else None

    def _total(self, models: list[Record]) -> None:
        """These figures include subagents and compaction, which the result's own `usage` leaves out."""
        if not models:
            return
        read = sum(model.count("cacheReadInputTokens") for model in models)
        written = sum(model.count("cacheCreationInputTokens") for model in models)
        totals = {
            "input_tokens": sum(model.count("inputTokens") for model in models) + read + written,
            "output_tokens": sum(model.count("outputTokens") for model in models),
            "cache_read_tokens": read,
            "cache_write_tokens": written,
        }
        for name, total in totals.items():  # A total that is missing must not erase what was counted.
            self.report.usage[name] = max(total, self.report.usage.get(name, 0))
        # For a model that it does not know, Claude Code guesses a price.
        if usd := sum(model.number("costUSD") for model in models if model.text("costBasis") != "unknown"):
            self.report.usage["usd"] = usd


def _show_result(block: Record) -> str:
    output = block.text("content") or " ".join(part.text("text") for part in block.records("content"))
    return show_result(output, failed=block.flag("is_error"))

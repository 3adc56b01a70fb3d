"""How to run each coding agent's CLI unattended, and how to read what it prints."""

from turnkeeper_workers.coding.command.presets.claude_code import ClaudeCode
from turnkeeper_workers.coding.command.presets.codex import Codex
from turnkeeper_workers.coding.command.presets.opencode import OpenCode
from turnkeeper_workers.coding.command.presets.protocol import Preset

PRESETS: dict[str, type[Preset]] = {"claude-code": ClaudeCode, "codex": Codex, "opencode": OpenCode}

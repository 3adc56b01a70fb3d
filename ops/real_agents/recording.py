"""Keeps a CLI's output for the tests in CI, without what belongs to this machine."""

import json
import re
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "tests/presets/recorded"
_INIT_FIELDS = ("type", "subtype", "session_id", "model", "permissionMode", "claude_code_version")
# Of the many lines of OpenCode's log, these stand for the ones that its preset ignores.
_IGNORED_LOG = re.compile(r'^timestamp=\S+ level=(INFO|WARN) \S+ message=(?!loop |stream |"exiting loop"|process )')


def record(name: str, lines: list[tuple[bool, str]], scratch: Path) -> None:
    """Write each line after "out " or "err "."""
    text = "".join(
        f"{'err' if stderr else 'out'} {_shorten(line)}\n" for stderr, line in lines if not _IGNORED_LOG.match(line)
    )
    text = text.replace(str(scratch), "/scratch").replace(re.sub(r"\W|_", "-", str(scratch)), "-scratch")
    text = re.sub(r"127\.0\.0\.1:\d+", "scripted.invalid", text)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.txt").write_text(text)


def _shorten(line: str) -> str:
    """Claude Code's first record lists every command and plugin that it has."""
    if not line.startswith('{"type":"system","subtype":"init"'):
        return line
    fields = json.loads(line)
    return json.dumps({name: fields[name] for name in _INIT_FIELDS}, separators=(",", ":"))

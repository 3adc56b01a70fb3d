"""A store's home and repositories as JSON that can be unpacked anywhere."""

import base64
import json

PLACEHOLDER = "/PINNED"
"""Stands for the test's folder, in the files and in the database."""
REMOTES = "https://git.invalid/"
PLANS = ("before_push", "after_push")
TICKETS = "tickets"


def url_of(plan):
    return f"{REMOTES}{plan}.git"


def tickets_plan(*items):
    script = 'echo "$TURNKEEPER_ITEM_KEY" | tee -a "$PROBE/shell.log" > "$TURNKEEPER_ITEM_KEY"'
    stages = [{"agent": "scripted", "prompt": script}, {"approval": "Merge {item}?"}, {"merge": True}]
    return {
        "version": 1,
        "name": TICKETS,
        "merge_order": "ready",
        "repos": {"app": {"url": url_of(TICKETS)}},
        "agents": {"scripted": {"command": ["sh"]}},
        "jobs": {"ticket": {"each": [*items], "stages": stages}},
    }


def git_environment(folder):
    """Queues, locks and mirrors are named by a hash of the address. So that stays, and git maps it to the folder."""
    return {
        "GIT_ALLOW_PROTOCOL": "file",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{folder}/remotes/.insteadOf",
        "GIT_CONFIG_VALUE_0": REMOTES,
    }


def pack(folder, paths):
    """A file is its text or its base64 in a list, and an empty folder is null."""
    packed = {}
    for path in sorted(paths):
        name = str(path.relative_to(folder))
        if path.is_file():
            data = path.read_bytes()
            is_text = data.isascii() and b"\0" not in data
            packed[name] = data.decode() if is_text else [base64.b64encode(data).decode()]
        elif not any(path.iterdir()):
            packed[name] = None
    return "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in packed.items()) + "\n}\n"


def unpack(text, folder):
    for name, content in json.loads(text).items():
        path = folder / name
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else base64.b64decode(*content))

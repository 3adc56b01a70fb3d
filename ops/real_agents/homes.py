"""A user's home in which each CLI is logged in to the scripted model."""

import json
import os
import shutil
from pathlib import Path

KEY = "scripted-key"
MODELS = {"claude-code": "scripted", "codex": "scripted", "opencode": "scripted/scripted"}
"""The name of the model, as each preset takes it."""
LOGINS = {"claude-code": ".claude.json", "codex": ".codex/auth.json", "opencode": ".local/share/opencode/auth.json"}


def furnish(home: Path, url: str) -> dict[str, str]:
    """Write the settings and logins of all three CLIs, and return the whole environment that they need.

    The address and the key are in files, not variables, so that a sandboxed run fails if `move_state` loses one.
    """
    model = {
        "reasoning": True,
        "limit": {"context": 200_000, "output": 8_000},
        "variants": {"low": {"effort": "low"}},
    }
    provider = {"npm": "@ai-sdk/anthropic", "options": {"baseURL": f"{url}/v1"}, "models": {"scripted": model}}
    files = {
        ".gitconfig": "[user]\nname = Scripted\nemail = scripted@example.com\n",
        ".claude/settings.json": json.dumps({"model": "scripted", "env": {"ANTHROPIC_BASE_URL": url}}),
        LOGINS["claude-code"]: json.dumps({"primaryApiKey": KEY}),
        ".codex/config.toml": (
            'model = "scripted"\nmodel_provider = "scripted"\n[model_providers.scripted]\nname = "scripted"\n'
            f'base_url = "{url}/v1"\nwire_api = "responses"\nrequires_openai_auth = true\n'
        ),
        LOGINS["codex"]: json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": KEY}),
        ".config/opencode/opencode.json": json.dumps({"model": MODELS["opencode"], "provider": {"scripted": provider}}),
        LOGINS["opencode"]: json.dumps({"scripted": {"type": "api", "key": KEY}}),
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / "tmp").mkdir()
    node = Path(shutil.which("node") or "/usr/bin/node").parent
    return {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "PATH": f"{os.environ['REAL_AGENTS_BIN']}:{node}:/usr/bin:/bin",
        # With no network, these would only wait and fail.
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "npm_config_offline": "true",
    }

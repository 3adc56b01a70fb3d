"""Agents that are written in YAML."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_ai import Agent

from turnkeeper.errors import InvalidInput
from turnkeeper.redaction import redact
from turnkeeper.starts import explain


def from_spec(path: Path) -> Agent[Any, Any]:
    try:
        agent: Agent[Any, Any] = Agent.from_file(path, defer_model_check=True)
    except FileNotFoundError:
        raise InvalidInput(f"There is no file {path}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except Exception as error:
        cause = explain(error) if isinstance(error, ValidationError) else redact(str(error))
        raise InvalidInput(f"{path} is not a valid Pydantic AI agent spec: {cause}") from None
    agent.name = agent.name or path.stem
    return agent

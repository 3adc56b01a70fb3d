"""The HTTP API and the dashboard."""

from importlib.util import find_spec

from turnkeeper.errors import InvalidInput

if _missing := [name for name in ("fastapi", "jinja2", "uvicorn") if not find_spec(name)]:
    raise InvalidInput(
        f"The HTTP API needs the `web` extra, and {', '.join(_missing)} is missing. "
        "In Turnkeeper's folder: pip install '.[web]'"
    )

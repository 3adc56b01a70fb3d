"""Fills in templates. Everything is escaped, and loses its terminal's colours. No template marks anything as safe."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from turnkeeper import kinds
from turnkeeper_ops.cli import output
from turnkeeper_ops.web.dashboard import formats, guard
from turnkeeper_ops.web.refusals import Refusal
from turnkeeper_ops.web.service import prefix

FOLDER = Path(__file__).parent

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FOLDER / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=lambda value: output.plain(value) if type(value) is str else value,
)
_templates.filters.update(formats.FILTERS, kind=kinds.of)


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    caller = getattr(request.state, "caller", None)
    shared = {
        "root": prefix(request),
        "here": guard.here(request),
        "token": caller and caller.token,
        "csrf": guard.csrf_token(request),
        "inbox_size": 0,
    }
    # Control characters are spelled out: one that reverses text could make a call look like another.
    return HTMLResponse(output.inert(_templates.get_template(f"{template}.html").render(shared | values)), status)


def refusal_page(request: Request, refusal: Refusal) -> Response:
    response = page(request, "refusal", refusal.status, refusal=refusal, is_a_page=request.method == "GET")
    response.headers.update(refusal.headers or {})
    return response

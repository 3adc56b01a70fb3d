"""One shape for every error."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from turnkeeper import SchemaMismatch
from turnkeeper.errors import UnreadableValue, http_status
from turnkeeper.redaction import excerpt

log = logging.getLogger("turnkeeper")

_ROUTING = {
    404: ("not_found", "There is nothing at this path. /openapi.json lists the API's routes."),
    405: ("wrong_method", "This path does not take that method. /openapi.json lists the API's routes."),
}


class Cause(BaseModel):
    type: str = Field(examples=["not_found"], description="For programs. docs/http-api.md lists them.")
    message: str = Field(description="For people: the cause and the fix.")


class Error(BaseModel):
    error: Cause


class Refusal(Exception):
    def __init__(self, status: int, type: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.type, self.headers = status, type, headers
        self.message = message.encode(errors="backslashreplace").decode()

    @classmethod
    def of(cls, error: Exception) -> Refusal:
        if isinstance(error, Refusal):
            return error
        if isinstance(error, RequestValidationError):
            return cls(422, "invalid_input", " ".join(map(_fault, error.errors()[:5])))
        if isinstance(error, HTTPException):
            type, message = _ROUTING.get(error.status_code, ("invalid_input", error.detail))
            return cls(error.status_code, type, message, error.headers)
        return cls(*fault, str(error)) if (fault := http_status(error)) else cls.unavailable(error)

    @classmethod
    def unavailable(cls, error: Exception) -> Refusal:
        """The cause names the database, and the caller may have no token, so only the log gets it."""
        log.warning("%s", error)
        if isinstance(error, UnreadableValue):
            return cls(503, "unavailable", "A stored value cannot be read. The server's log says which, and why.")
        message = (
            "The database's schema is not this version's. The server's log says whether to migrate or to upgrade."
            if isinstance(error, SchemaMismatch)
            else "The database is unavailable. Try again shortly; the server's log has the cause."
        )
        return cls(503, "unavailable", message, {"Retry-After": "2"})

    def as_json(self) -> JSONResponse:
        body = Error(error=Cause(type=self.type, message=self.message))
        return JSONResponse(body.model_dump(), self.status, self.headers)


def _fault(fault: Mapping[str, Any]) -> str:
    """Without the value, which may be secret."""
    place = excerpt(".".join(map(str, fault["loc"])), 120)
    if place == "body.key":
        return "body.key: Send the key as the header Idempotency-Key."
    if fault["type"] == "extra_forbidden":
        return f"{place}: There is no such field. /openapi.json lists them."
    return f"{place}: {fault['msg'].removeprefix('Value error, ')}."

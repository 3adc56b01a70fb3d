"""Logs as one JSON object a line."""

from __future__ import annotations

import json
import logging
from datetime import UTC, datetime

from opentelemetry import trace

from turnkeeper.redaction import redact
from turnkeeper_workers.engine.engine import current_run_id


class JsonFormatter(logging.Formatter):
    """A record's other attributes are left out: Celery puts a task's arguments there, and a start's are a prompt."""

    def format(self, record: logging.LogRecord) -> str:
        span = trace.get_current_span().get_span_context()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(record.getMessage()),
            "run_id": current_run_id.get() or getattr(record, "run_id", None),
            "trace_id": f"{span.trace_id:032x}" if span.is_valid else None,
            "exception": redact(self.formatException(record.exc_info)) if record.exc_info else None,
        }
        return json.dumps({name: value for name, value in line.items() if value is not None}, default=str)


def line(message: str) -> str:
    """For what is said before logging is set up."""
    return JsonFormatter().format(logging.makeLogRecord({"name": "turnkeeper", "levelname": "INFO", "msg": message}))


def format_as_json() -> None:
    """Celery replaces the handlers as it starts, so this is called again afterwards."""
    logging.basicConfig()
    logging.captureWarnings(True)
    for name in (None, "celery.task", "multiprocessing"):
        for handler in logging.getLogger(name).handlers:
            handler.setFormatter(JsonFormatter())

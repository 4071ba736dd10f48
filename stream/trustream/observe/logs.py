"""Writes a service's log to standard error, as text or as one JSON object on each line."""

import json
import logging
import sys
import threading
from datetime import UTC, datetime
from typing import Any, Literal

logger = logging.getLogger(__name__)


def log_as(form: Literal["text", "json"], role: str) -> None:
    """Set this process's log format, for our own lines and every library's warnings."""
    handler = logging.StreamHandler()
    text = logging.Formatter(f"%(asctime)s %(levelname)s [{role}] %(message)s")
    handler.setFormatter(_JsonFormatter(role) if form == "json" else text)
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("trustream").setLevel(logging.INFO)
    # Left alone, Python prints these three kinds past the log.
    logging.captureWarnings(True)
    threading.excepthook = sys.unraisablehook = _log_uncaught


def _log_uncaught(caught: Any) -> None:
    error = caught.exc_type, caught.exc_value, caught.exc_traceback
    logger.error("An unexpected error in the background.", exc_info=error)


class _JsonFormatter(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().rstrip(),
            "role": self._role,
            "pid": record.process,
            "logger": record.name,
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)

"""The request log: a SQLite database of requests, totals and text. See docs/formats.md."""

from shannon_cli.storage.log.request_log import RequestLog
from shannon_cli.storage.log.texts import LoggedPrompt, RetentionPolicy

__all__ = ["LoggedPrompt", "RequestLog", "RetentionPolicy"]

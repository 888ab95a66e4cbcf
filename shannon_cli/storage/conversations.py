"""Named conversations, stored as JSON Lines with one step per line. See docs/formats.md."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from shannon_cli.core import formatting, jsonio
from shannon_cli.core.errors import (
    LocalError,
    UsageError,
    add_error_location,
    suggest_close_match,
    wrap_os_error,
)
from shannon_cli.core.interfaces import NoticeCallback
from shannon_cli.core.messages import validate_messages
from shannon_cli.storage.history import Endpoint, History, HistoryStep
from shannon_cli.system import paths
from shannon_cli.system.locked_file import LockedFile

FORMAT_VERSION = 1
_FILE_SUFFIX = ".jsonl"
_STRING_FIELDS = ("system", "cut", *Endpoint().to_dict())
_FIELD_TYPES = {"tools": list, "keep": int, **dict.fromkeys(_STRING_FIELDS, str)}


def get_conversations_directory() -> str:
    return os.path.join(paths.get_data_directory(), "conversations")


def list_conversation_names() -> list[str]:
    directory = get_conversations_directory()
    file_names = os.listdir(directory) if os.path.isdir(directory) else []
    names = [name.removesuffix(_FILE_SUFFIX) for name in file_names if name.endswith(_FILE_SUFFIX)]
    return sorted(filter(_is_valid_name, names))


def get_conversation_path(name: str) -> str:
    if not _is_valid_name(name):
        raise UsageError(
            f"invalid conversation name: {name[:80]!r}",
            "Use letters, digits and . _ - + @, with a letter or digit first (200 bytes at most).",
        )
    return os.path.join(get_conversations_directory(), name + _FILE_SUFFIX)


def require_conversation(name: str) -> None:
    if not os.path.exists(get_conversation_path(name)):
        hint = suggest_close_match(name, list_conversation_names())
        raise UsageError(f"there is no conversation named {name}", hint)


def read_conversation(name: str) -> History:
    """Return a snapshot of the conversation, without locking it. Changes are not persisted."""
    file_path = get_conversation_path(name)
    if not os.path.exists(file_path):
        return History()
    with wrap_os_error(f"read {file_path}"), open(file_path, "rb") as lines:
        return _load_history(file_path, lines)[0]


@contextmanager
def open_conversation(
    name: str, timeout_seconds: float, print_notice: NoticeCallback
) -> Iterator[History]:
    """Lock the conversation for appending, so that each parallel run sees the earlier ones.

    Raise UsageError if the lock is not acquired within `timeout_seconds`.
    """
    with closing(_lock_conversation(name, timeout_seconds, print_notice)) as file:
        with wrap_os_error(f"read {file.path}"):
            history, complete_lines_end = _load_history(file.path, file.iter_lines())
        file.truncate_partial_line(complete_lines_end)

        def persist_step(step: HistoryStep) -> None:
            file.append_bytes(_serialize_step(step, history.system), sync=True)

        history.persist_step = persist_step
        yield history


def remove_conversation(name: str, timeout_seconds: float, print_notice: NoticeCallback) -> None:
    file = _lock_conversation(name, timeout_seconds, print_notice)
    with closing(file), wrap_os_error(f"remove {file.path}", LocalError):
        file.remove_file()


def _is_valid_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.@+-]*", name)) and len(name.encode()) <= 200


def _lock_conversation(
    name: str, timeout_seconds: float, print_notice: NoticeCallback
) -> LockedFile:
    file_path = get_conversation_path(name)
    started_at = time.monotonic()
    has_notified = False
    with wrap_os_error(f"open {file_path}"):
        paths.make_private_directory(paths.get_data_directory())
        paths.make_private_directory(get_conversations_directory())
        while (elapsed_seconds := time.monotonic() - started_at) < timeout_seconds:
            try:
                return LockedFile(file_path, 0o600)
            except BlockingIOError:
                if elapsed_seconds > 1 and not has_notified:
                    has_notified = True
                    print_notice(f"waiting for another run to unlock the conversation {name}")
                time.sleep(0.02)
    message = f"the conversation {name} is still locked by another run after {timeout_seconds:g} s"
    raise UsageError(message)


def _load_history(file_path: str, lines: Iterator[bytes]) -> tuple[History, int]:
    """Return the history, and the byte offset at which a partial last line would start."""
    history = History()
    complete_lines_end = 0
    for line_number, line in enumerate(lines, 1):
        with add_error_location(f"{file_path}, line {line_number}"):
            try:
                if line.strip():
                    history.add_step(_deserialize_step(jsonio.loads_trusted(line), history.system))
            except ValueError:
                if line.endswith(b"\n"):
                    raise UsageError("corrupt record", "Repair or delete that line.") from None
                break
        complete_lines_end += len(line)
    return history, complete_lines_end


def _serialize_step(step: HistoryStep, previous_system: str | None) -> bytes:
    record = {
        "version": FORMAT_VERSION,
        "time": formatting.format_utc_time(time.time()),
        **step.endpoint.to_dict(),
        "messages": step.messages,
        "keep": step.retained_message_count,
        "tools": list(step.tools) or None,
        "cut": step.incomplete_status,
    }
    if step.system != previous_system:
        record["system"] = step.system or ""
    return jsonio.dump_line({name: value for name, value in record.items() if value is not None})


def _deserialize_step(record: Any, previous_system: str | None) -> HistoryStep:
    if not isinstance(record, dict) or not isinstance(record.get("version"), int):
        raise ValueError
    if record["version"] > FORMAT_VERSION:
        message = f"format version {record['version']} was written by a newer shannon"
        raise UsageError(message, "Upgrade shannon-cli.")
    for name, expected_type in _FIELD_TYPES.items():
        if name in record and not isinstance(record[name], expected_type):
            raise ValueError
    if not all(map(_is_valid_tool, record.get("tools", ()))):
        raise ValueError
    return HistoryStep(
        messages=validate_messages(record.get("messages")),
        endpoint=Endpoint.from_dict(record),
        system=record.get("system", previous_system),
        retained_message_count=record.get("keep"),
        tools=record.get("tools", ()),
        incomplete_status=record.get("cut"),
    )


def _is_valid_tool(tool: Any) -> bool:
    if not isinstance(tool, dict):
        return False
    if "function" not in tool:
        return True  # a server-side tool
    return isinstance(tool["function"], dict) and tool.get("type", "function") == "function"

"""Redacts API keys and escapes control characters in text that leaves the process.

There is one function for each kind of destination:

    sanitize_terminal_text   a terminal, and model output on stderr   redacts and escapes
    sanitize_diagnostic      an error or a notice on stderr           redacts and escapes
    redact_data              the log, a recording, a tool's output    redacts

A response that is written to a pipe or a file passes through none of them.

Local servers accept placeholder keys. A very short key, such as "x", is never redacted. A short
word, such as "ollama", is redacted only in diagnostics, because it may occur in ordinary text.
"""

import re
import threading

_REDACTED = "[key]"
_MIN_SECRET_LENGTH = 6
_MIN_DISTINCT_SECRET_LENGTH = 12  # a shorter secret may also be an ordinary word

# Control characters except tab and newline, and the two bidirectional overrides.
_CONTROL_CHARACTER_PATTERN = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]"
_CONTROL_PICTURES_OFFSET = 0x2400  # the Unicode block of symbols for C0 control characters

# Sorted by descending length, because one secret may contain another. The tuples are replaced and
# never mutated, so only writers need the lock.
_secrets: tuple[str, ...] = ()
_non_placeholder_secrets: tuple[str, ...] = ()
_registration_lock = threading.Lock()


class Secret:
    """An API key or a header value, which cannot be printed or serialized as JSON by accident."""

    __slots__ = ("_value",)

    def __init__(self, value: str) -> None:
        self._value = value
        register_secret(value)

    def get_secret_value(self) -> str:
        return self._value

    def __repr__(self) -> str:
        return _REDACTED


def register_secret(secret: str) -> None:
    """Redact `secret` from now on. Thread-safe; a repeated call costs only a lookup."""
    global _secrets, _non_placeholder_secrets
    secret = secret.strip()
    if not secret or secret in _secrets:
        return
    json_escaped_secret = secret.replace("/", "\\/")
    with _registration_lock:
        secrets = tuple(sorted({*_secrets, secret, json_escaped_secret}, key=len, reverse=True))
        _non_placeholder_secrets = tuple(value for value in secrets if not _is_placeholder(value))
        # Assigned last, because other threads take membership to mean that registration is done.
        _secrets = secrets


def contains_secret(variable_value: str) -> bool:
    """Return whether the value of an environment variable is, or contains, a secret."""
    for secret in _secrets:
        if secret == variable_value.strip():
            return True
        # A short secret may be a placeholder that is also a directory in PATH, as "lm-studio" is.
        if len(secret) >= _MIN_DISTINCT_SECRET_LENGTH and secret in variable_value:
            return True
    return False


def sanitize_terminal_text(text: str) -> str:
    """Redact API keys except placeholders, and escape control characters."""
    return _escape_control_characters(redact_data(text))


def sanitize_diagnostic(text: str) -> str:
    """Redact API keys as `redact_message` does, and escape control characters."""
    return _escape_control_characters(redact_message(text))


def redact_data(text: str) -> str:
    """Redact API keys except placeholders, which would corrupt stored data if replaced."""
    for secret in _non_placeholder_secrets:
        text = text.replace(secret, _REDACTED)
    return text


def redact_message(text: str) -> str:
    """Redact API keys in an error message, including keys that are short words."""
    for secret in _secrets:
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, _REDACTED)
    return text


def split_partial_secret(text: str) -> tuple[str, str]:
    """Redact `text`, and split it before its longest suffix that is a prefix of an API key.

    A streamed key spans several deltas, so the caller must prepend the suffix to the next delta.
    """
    text = redact_data(text)
    split_index = len(text)
    for secret in _non_placeholder_secrets:
        index = text.find(secret[0], -len(secret))
        while index != -1 and not secret.startswith(text[index:]):
            index = text.find(secret[0], index + 1)
        if index != -1:
            split_index = min(split_index, index)
    return text[:split_index], text[split_index:]


def _is_placeholder(secret: str) -> bool:
    return len(secret) < (_MIN_DISTINCT_SECRET_LENGTH if secret.isalpha() else _MIN_SECRET_LENGTH)


def _escape_control_characters(text: str) -> str:
    """Remove carriage returns, and replace other control characters with visible equivalents."""
    return re.sub(_CONTROL_CHARACTER_PATTERN, _escape_match, text.replace("\r", ""))


def _escape_match(match: re.Match[str]) -> str:
    """Return a control picture for a C0 character, and otherwise an escape that JSON allows."""
    code_point = ord(match[0])
    if code_point < ord(" "):
        return chr(_CONTROL_PICTURES_OFFSET + code_point)
    return f"\\u{code_point:04x}"

"""Reads an API key from an environment variable, a file or a command."""

import os
import re
from typing import Any, NamedTuple

from shannon_cli.core.address import Address
from shannon_cli.core.errors import ShannonError, UsageError, wrap_os_error
from shannon_cli.core.redaction import Secret

_MAX_KEY_FILE_BYTES = 1 << 16


class KeySource(NamedTuple):
    """No message quotes `value`: a user may have given the key itself in place of its name."""

    origin: str
    setting: str  # key_env, key_file or key_command
    value: Any
    address: Address | None  # of the server that the key is for

    def read_key(self, timeout: float) -> Secret:
        if self.setting == "key_env":
            return validate_api_key(self._read_variable(), self.origin)
        if self.setting == "key_file":
            return validate_api_key(self._read_file(), self.origin)
        return validate_api_key(self._run_key_command(timeout), self.origin)

    def peek_key(self) -> Secret | None:
        """Return the key if reading it has no side effect: no command runs, no pipe is read."""
        if self.setting == "key_command":
            return None
        if self.setting == "key_file" and not os.path.isfile(self.value):
            return None
        try:
            return self.read_key(timeout=0)
        except ShannonError:
            return None

    def _read_variable(self) -> str:
        if self.value not in os.environ:
            message = f"the variable named by {self.origin} is not set"
            raise UsageError(message, "Pass the variable name, not the API key.")
        return os.environ[self.value]

    def _read_file(self) -> str:
        from shannon_cli.attachments.encoding import to_utf8

        name = f"the file named by {self.origin}"
        with wrap_os_error(f"read {name}"), open(self.value, "rb") as file:
            return to_utf8(file.read(_MAX_KEY_FILE_BYTES), name).decode()

    def _run_key_command(self, timeout: float) -> str:
        import subprocess

        try:
            with wrap_os_error(f"run {self.origin}"):
                process = subprocess.run(
                    self.value,
                    shell=isinstance(self.value, str),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    timeout=timeout,
                )
        except subprocess.TimeoutExpired:
            raise UsageError(f"{self.origin} timed out after {timeout:g} s (--timeout)") from None
        if process.returncode:
            raise UsageError(f"{self.origin} failed with exit status {process.returncode}")
        # Password managers put notes on the lines after the secret.
        return process.stdout.decode(errors="replace").strip().partition("\n")[0]


def validate_api_key(text: str, origin: str) -> Secret:
    key = Secret(text.strip())
    if not key.get_secret_value():
        raise UsageError(f"the key from {origin} is empty")
    if not re.fullmatch(r"[!-~]{1,16384}", key.get_secret_value()):
        raise UsageError(f"the key from {origin} must be printable ASCII without spaces")
    return key

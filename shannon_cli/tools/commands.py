"""Tools that run as a subprocess."""

import errno
import os
import re
import subprocess
from collections.abc import Mapping
from typing import Any

from shannon_cli.core import jsonio, redaction
from shannon_cli.core.errors import LocalError, UsageError, truncate_for_display
from shannon_cli.core.limits import MAX_TOOL_OUTPUT_BYTES
from shannon_cli.system import processes
from shannon_cli.tools import placeholders
from shannon_cli.tools.definitions import Tool
from shannon_cli.tools.executable import OUTPUT_LIMIT_MESSAGE, ToolError, ToolOutput

_API_KEY_VARIABLES = ("SHANNON_API_KEY", "SHANNON_API_KEY_FILE")
_ENV_SHEBANG_PATTERN = re.compile(rb"#![ \t]*\S*/env[ \t]+(\w[\w.+-]*\r?)[ \t]*\n")
_SHEBANG_HINT = (
    "A script must begin with a #! line that names an installed interpreter, "
    "and its lines must end in LF, not CRLF."
)
_SHEBANG_ERRNOS = (errno.ENOENT, errno.ENOEXEC, errno.EACCES)
_WINERROR_TOO_LONG = 206  # ERROR_FILENAME_EXCED_RANGE, whose errno is ENOENT


def get_environment_without_api_keys() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _API_KEY_VARIABLES and not redaction.contains_secret(value)
    }


def require_executable(name: str, env: Mapping[str, str], cwd: str = "") -> str:
    """Return the absolute path of the executable `name`, or raise UsageError."""
    if executable := processes.find_executable(name, env, cwd):
        return executable
    if os.path.dirname(name) and os.path.isfile(os.path.join(cwd, name)):
        raise UsageError(f"the program {truncate_for_display(name)!r} is not executable")
    raise UsageError(f"the program {truncate_for_display(name)!r} cannot be found")


class ToolCommand:
    """The command of `tool`. The constructor raises UsageError if it cannot be run safely."""

    def __init__(self, tool: Tool, env: Mapping[str, str]) -> None:
        self._tool = tool
        self._env = env
        self._executable = require_executable(tool.command[0], env)
        _check_interpreter_exists(self._executable, env)
        schemas = placeholders.get_parameter_schemas(tool.parameters)
        has_placeholders = placeholders.has_placeholders(tool.command, schemas)
        if has_placeholders and processes.is_batch_file(self._executable):
            raise UsageError(
                f"{self._executable} is a batch file, so cmd.exe would parse a value as code",
                "Name the program that it runs, or read the arguments from stdin.",
            )

    def run(self, arguments: Any, timeout: float) -> ToolOutput:
        """Run the command with `arguments` in its placeholders and as JSON on its stdin.

        Raises LocalError if it cannot start, which aborts the run: the model cannot fix that, and
        would guess the answer. Any other failure raises ToolError.
        """
        argv = placeholders.fill_placeholders(self._tool.command, self._tool.parameters, arguments)
        stdin = jsonio.dump_line(arguments)
        try:
            result = processes.run_process(
                self._executable, argv, self._env, stdin, timeout, MAX_TOOL_OUTPUT_BYTES
            )
        except subprocess.TimeoutExpired:
            raise ToolError(f"the command timed out after {timeout:.3g} s") from None
        except processes.OutputLimitError:
            raise ToolError(OUTPUT_LIMIT_MESSAGE) from None
        except OSError as error:
            # The model chose the values, so it can retry with shorter ones.
            if error.errno == errno.E2BIG or getattr(error, "winerror", 0) == _WINERROR_TOO_LONG:
                raise ToolError(f"the command could not be started: {error.strerror}") from None
            message = f"the program of the tool {self._tool.name} cannot be started"
            hint = _SHEBANG_HINT if error.errno in _SHEBANG_ERRNOS else ""
            raise LocalError(f"{message}: {error.strerror}", hint) from None
        except ValueError as error:  # such as a NUL in a value
            raise ToolError(f"the command could not be started: {error}") from None
        stdout = result.stdout.decode(errors="replace")
        if result.exit_code != 0:
            stderr = result.stderr.decode(errors="replace")
            raise ToolError(f"the command exited with {result.exit_code}\n{stderr}{stdout}".strip())
        return ToolOutput(stdout)


def _check_interpreter_exists(executable: str, env: Mapping[str, str]) -> None:
    """Check `#!/usr/bin/env NAME`: env itself starts, so its failure would look like the tool's."""
    try:
        with open(executable, "rb") as file:
            shebang_match = _ENV_SHEBANG_PATTERN.match(file.readline(256))
    except OSError:  # an executable need not be readable
        return
    interpreter = shebang_match and shebang_match[1].decode()
    if interpreter and processes.find_executable(interpreter, env) is None:
        raise UsageError(f"its interpreter {interpreter!r} cannot be found", _SHEBANG_HINT)

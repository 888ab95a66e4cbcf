"""Subprocesses on Windows. Import `processes`, not this module.

A process group is a job object. Windows kills it when its last handle closes, and therefore when
this process exits. A subprocess starts suspended, so that it joins the job before it can spawn.
"""

import ctypes
import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

assert sys.platform == "win32"

import msvcrt  # noqa: E402
from ctypes import wintypes  # noqa: E402

ESCAPE_CHARACTER = ""  # a backslash is part of a path

_BATCH_EXTENSIONS = (".bat", ".cmd")
_EXECUTABLE_EXTENSIONS = (".com", ".exe", *_BATCH_EXTENSIONS)
_CREATE_SUSPENDED = 0x4
_KILL_ON_JOB_CLOSE = 0x2000
_EXTENDED_LIMIT_INFORMATION = 9

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = wintypes.HANDLE
_ntdll = ctypes.WinDLL("ntdll")


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags matter here."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


def find_executable(name: str, env: Mapping[str, str], cwd: str = "") -> str | None:
    """Unlike `shutil.which`, this never searches the working directory for a bare `name`."""
    path_entries = _with_upper_case_names(env).get("PATH", "").split(os.pathsep)
    path_directories = [entry.strip('"') for entry in path_entries if entry]
    names = [name + extension for extension in _EXECUTABLE_EXTENSIONS]
    if name.lower().endswith(_EXECUTABLE_EXTENSIONS):
        names = [name]
    for directory in [cwd] if os.path.dirname(name) else path_directories:
        for candidate in names:
            path = os.path.abspath(os.path.join(directory, candidate))
            if os.path.isfile(path):
                return path
    return None


def _with_upper_case_names(env: Mapping[str, str]) -> dict[str, str]:
    """Variable names are case-insensitive. Of `Path` and `PATH`, the later takes precedence."""
    return {name.upper(): value for name, value in env.items()}


def is_batch_file(executable: str) -> bool:
    """cmd.exe parses the arguments of a batch file as code, and no quoting is safe for all text."""
    return executable.lower().endswith(_BATCH_EXTENSIONS)


def poll_readable(pipes: Sequence[int], timeout: float) -> list[int]:
    """Return the `pipes` that are readable within `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        ready = [pipe for pipe in pipes if _is_readable(pipe)]
        if ready or time.monotonic() >= deadline:
            return ready
        time.sleep(0.002)


def _is_readable(pipe: int) -> bool:
    handle = wintypes.HANDLE(msvcrt.get_osfhandle(pipe))
    available_bytes = wintypes.DWORD()
    is_open = _kernel32.PeekNamedPipe(handle, None, 0, None, ctypes.byref(available_bytes), None)
    return available_bytes.value > 0 or not is_open


def _build_command_line(executable: str, arguments: Sequence[str]) -> str:
    quoted = [subprocess.list2cmdline([argument]) for argument in (executable, *arguments)]
    return " ".join(map(_quote_for_cmd, quoted) if is_batch_file(executable) else quoted)


def _quote_for_cmd(argument: str) -> str:
    """Quote `argument` if it contains a cmd.exe metacharacter, such as `&` in a URL."""
    if argument.startswith('"') or not re.search(r"[&|<>^()]", argument):
        return argument
    # Trailing backslashes are doubled, or they would escape the closing quote.
    trailing_backslashes = argument[len(argument.rstrip("\\")) :]
    return f'"{argument}{trailing_backslashes}"'


class ProcessGroup:
    def __init__(
        self, executable: str, argv: Sequence[str], env: Mapping[str, str], cwd: str | None
    ) -> None:
        self._is_owned = True
        self.process = subprocess.Popen(
            _build_command_line(executable, argv[1:]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=_with_upper_case_names(env),
            cwd=cwd,
            # A new process group does not receive the console's Ctrl-C.
            creationflags=_CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP,
        )
        handle = wintypes.HANDLE(self.process._handle)  # type: ignore[attr-defined]
        self._job = wintypes.HANDLE(_kernel32.CreateJobObjectW(None, None))
        self._set_flags(_KILL_ON_JOB_CLOSE)
        if not _kernel32.AssignProcessToJobObject(self._job, handle):
            error = ctypes.WinError(ctypes.get_last_error())
            self.process.kill()
            self.release_ownership()
            raise error
        _ntdll.NtResumeProcess(handle)

    def terminate_all(self) -> None:
        """Kill the group, since Windows has no equivalent of SIGTERM."""
        _kernel32.TerminateJobObject(self._job, 1)

    def kill_all(self) -> None:
        if not self._is_owned:
            return
        self.terminate_all()
        self.release_ownership()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)

    def release_ownership(self) -> None:
        """Close the job, so that its remaining processes may outlive this one."""
        self._is_owned = False
        self._set_flags(0)
        _kernel32.CloseHandle(self._job)

    def _set_flags(self, flags: int) -> None:
        limits = _JobLimits(flags=flags)
        _kernel32.SetInformationJobObject(
            self._job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
        )

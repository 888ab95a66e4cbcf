"""LockedFile, on every platform."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from shannon_cli.core.errors import ShannonError
from shannon_cli.system import files
from shannon_cli.system.locked_file import LockedFile

BINARY_DATA = b"a\r\nb\n\x1a\x00\xff\n"  # text mode on Windows alters or stops at these


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lines"


@pytest.fixture
def locked_file(path):
    with closing(LockedFile(str(path))) as file:
        yield file


def run_python(code, *args):
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)


def test_second_lock_raises_blocking_io_error(locked_file):
    with pytest.raises(BlockingIOError):
        LockedFile(locked_file.path)


def test_locked_file_is_readable_by_other_process(locked_file):
    locked_file.append_bytes(BINARY_DATA)
    code = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read())"
    assert run_python(code, locked_file.path).stdout == BINARY_DATA


def test_crash_releases_lock(path):
    code = """
import os, sys
from shannon_cli.system.locked_file import LockedFile
file = LockedFile(sys.argv[1])
file.append_bytes(b"row\\n")
os._exit(9)
"""
    assert run_python(code, path).returncode == 9
    with closing(LockedFile(str(path))) as file:
        assert list(file.iter_lines()) == [b"row\n"]
    assert os.listdir(path.parent) == ["lines"]


def test_iter_lines_includes_later_appends(locked_file):
    locked_file.append_bytes(b"one\ntwo\n")
    lines = locked_file.iter_lines()
    assert next(lines) == b"one\n"
    assert locked_file.append_bytes(b"three") == 8
    assert list(lines) == [b"two\n", b"three"]


@pytest.mark.parametrize(("size", "expected"), [(0, b""), (4, b"one\n"), (7, b"one\ntwo\n")])
def test_truncate_leaves_only_complete_lines(locked_file, path, size, expected):
    locked_file.append_bytes(b"one\ntwo")
    locked_file.truncate_partial_line(size)
    assert path.read_bytes() == expected
    assert locked_file.size == len(expected)


def test_read_at_is_consistent_during_appends(locked_file, path):
    lines = [b"%07d\n" % number for number in range(1000)]

    def is_line_stable(number, offset):
        return {files.read_at(locked_file.fd, 8, offset) for _ in range(5)} == {lines[number]}

    with ThreadPoolExecutor(4) as pool:
        reads = [
            pool.submit(is_line_stable, n, locked_file.append_bytes(line))
            for n, line in enumerate(lines)
        ]
    assert all(read.result() for read in reads)
    assert path.read_bytes() == b"".join(lines)


def test_replace_contents_may_read_same_file(path):
    with closing(LockedFile(str(path))) as file:
        file.append_bytes(b"one\ntwo\n")
        file.replace_contents(line.upper() for line in file.iter_lines())
    assert path.read_bytes() == b"ONE\nTWO\n"
    assert os.listdir(path.parent) == ["lines"]


def test_failed_replacement_leaves_file_unchanged(path):
    def iter_failing_chunks():
        yield b"half"
        raise OSError(28, "No space left on device")

    with closing(LockedFile(str(path))) as file:
        file.append_bytes(b"old\n")
        with pytest.raises(ShannonError, match="No space left"):
            file.replace_contents(iter_failing_chunks())
    assert path.read_bytes() == b"old\n"
    assert os.listdir(path.parent) == ["lines"]


def test_new_empty_file_is_removed_on_close(path):
    LockedFile(str(path)).close()
    assert os.listdir(path.parent) == []


def test_new_replaced_file_is_not_removed_on_close(path):
    with closing(LockedFile(str(path))) as file:
        file.replace_contents([b"new\n"])
    assert path.read_bytes() == b"new\n"


def test_remove_file_leaves_directory_empty(path):
    path.write_bytes(b"old\n")
    with closing(LockedFile(str(path))) as file:
        file.remove_file()
    assert os.listdir(path.parent) == []


def test_temporary_file_is_removed_after_crash(tmp_path):
    code = """
import os, sys, tempfile
from shannon_cli.system.locked_file import LockedFile
tempfile.tempdir = sys.argv[1]
file = LockedFile.create_temporary()
file.append_bytes(b"private")
os.write(1, next(file.iter_lines()))
os._exit(9)
"""
    assert run_python(code, tmp_path).stdout == b"private"
    assert os.listdir(tmp_path) == []

"""Reading and writing descriptors, on every platform."""

import os

import pytest

from shannon_cli.system import files, streams

BINARY_DATA = b"a\r\nb\n\x1a\x00\xff\n"  # text mode on Windows alters or stops at these


@pytest.fixture
def pipe():
    read_fd, write_fd = os.pipe()
    with open(read_fd, "rb", buffering=0) as reader, open(write_fd, "wb", buffering=0) as writer:
        yield reader, writer


def test_binary_data_round_trips(tmp_path):
    path = tmp_path / "data"
    files.AtomicFileWriter(str(path)).replace_contents([BINARY_DATA])
    assert path.read_bytes() == BINARY_DATA
    fd = streams.open_binary(str(path))
    assert streams.is_regular_file(fd)
    assert streams.read_chunk(fd) == BINARY_DATA
    os.close(fd)


def test_open_binary_rejects_directory(tmp_path):
    with pytest.raises(IsADirectoryError):
        streams.open_binary(str(tmp_path))


def test_timed_out_read_loses_no_data(pipe):
    reader, writer = pipe
    assert streams.read_chunk(reader.fileno(), 0.01) is None
    writer.write(BINARY_DATA)
    writer.close()
    assert streams.read_chunk(reader.fileno()) == BINARY_DATA
    assert streams.read_chunk(reader.fileno()) == b""


def test_write_to_closed_pipe_raises_broken_pipe_error(pipe):
    reader, writer = pipe
    reader.close()
    with pytest.raises(BrokenPipeError):
        files.write_all(writer.fileno(), b"anyone?")


def test_null_device_is_special_file_but_not_terminal():
    assert files.is_special_file(os.devnull)
    with open(os.devnull, "rb") as null:
        assert not streams.is_terminal(null.fileno())

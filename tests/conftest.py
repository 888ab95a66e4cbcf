import ctypes
import os
import signal
import ssl
import subprocess

import pytest
import trustme
from hypothesis import settings

from shannon_cli import Client
from tests.support.command import IS_WINDOWS, ShannonRunner, require_posix
from tests.support.server import MockServer

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "posix: needs file modes, devices or Unix programs")
    if IS_WINDOWS:
        # Wine starts its desktop process on first use. If a command triggered that, the
        # desktop process would inherit the command's pipes and keep them open.
        ctypes.windll.user32.GetDesktopWindow()
    else:
        replace_ignored_signal_handlers()


def replace_ignored_signal_handlers():
    """Replace SIG_IGN, set by nohup or a background job, with a no-op handler.

    A subprocess inherits SIG_IGN but not a handler, so commands receive these signals while
    pytest still ignores them.
    """
    for signal_number in (
        signal.SIGHUP,
        signal.SIGINT,
        signal.SIGQUIT,
        signal.SIGTERM,
        signal.SIGTSTP,
    ):
        if signal.getsignal(signal_number) == signal.SIG_IGN:
            signal.signal(signal_number, lambda *_: None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("posix"):
        require_posix()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """On Windows, skip a test when it creates a symlink or a FIFO, or sends a signal."""
    posix_calls = [(os, "symlink"), (os, "mkfifo"), (subprocess.Popen, "send_signal")]
    with pytest.MonkeyPatch.context() as patch:
        if IS_WINDOWS:
            for owner, name in posix_calls:
                patch.setattr(owner, name, lambda *args, **options: require_posix(), raising=False)
        return (yield)


@pytest.fixture
def server():
    with MockServer() as mock_server:
        yield mock_server


@pytest.fixture
def other_server():
    with MockServer() as mock_server:
        yield mock_server


@pytest.fixture
def tls_server(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with MockServer(context) as mock_server:
        mock_server.ca_bundle_path = str(tmp_path / "ca.pem")
        authority.cert_pem.write_to_path(mock_server.ca_bundle_path)
        yield mock_server


@pytest.fixture
def shannon(tmp_path, server):
    return ShannonRunner(tmp_path, server.url)


@pytest.fixture
def client(shannon, monkeypatch):
    """A `Client` in this process, with the environment and working directory of `shannon`."""
    for name in os.environ.keys() - shannon.env.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in shannon.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(shannon.cwd)
    with Client() as open_client:
        yield open_client

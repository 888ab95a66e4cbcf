"""Per-user configuration, data and state directories."""

import os

from shannon_cli.system.platform import native

_APPLICATION_NAME = "shannon"


def get_config_directory() -> str:
    return _resolve_directory("config", "XDG_CONFIG_HOME")


def get_data_directory() -> str:
    return _resolve_directory("data", "XDG_DATA_HOME")


def get_state_directory() -> str:
    return _resolve_directory("state", "XDG_STATE_HOME")


def make_private_directory(path: str) -> None:
    """Create `path` and its missing parents with mode 0700."""
    parent = os.path.dirname(path)
    if parent not in ("", path) and not os.path.exists(parent):
        make_private_directory(parent)  # `makedirs` applies the mode to the leaf only
    os.makedirs(path, 0o700, exist_ok=True)


def create_private_file(path: str) -> None:
    """Create `path` with mode 0600 if it does not exist."""
    # An existing file is not opened: closing it would release this process's SQLite locks on it.
    if not os.path.exists(path):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))


def _resolve_directory(kind: str, variable: str) -> str:
    base = os.environ.get(variable, "")
    # A relative path would depend on the working directory, which may be untrusted.
    if os.path.isabs(base):
        return os.path.join(base, _APPLICATION_NAME)
    return native.get_default_directory(kind, _APPLICATION_NAME)

"""Per-user directories, on every platform."""

import os
from pathlib import Path

import pytest

from shannon_cli.system import paths
from tests.support.command import IS_WINDOWS


def test_xdg_variable_overrides_default(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert paths.get_state_directory() == str(tmp_path / "shannon")


@pytest.mark.parametrize(
    ("get_directory", "posix_path", "windows_variable"),
    [
        (paths.get_config_directory, ".config", "APPDATA"),
        (paths.get_data_directory, ".local/share", "LOCALAPPDATA"),
        (paths.get_state_directory, ".local/state", "LOCALAPPDATA"),
    ],
)
def test_relative_xdg_variable_is_ignored(monkeypatch, get_directory, posix_path, windows_variable):
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", "here")
    base = Path(os.environ[windows_variable]) if IS_WINDOWS else Path.home() / posix_path
    assert Path(get_directory()) == base / "shannon"


@pytest.mark.posix
def test_private_directories_and_files_are_owner_only(tmp_path):
    file = tmp_path / "a/b/c"
    paths.make_private_directory(str(file.parent))
    paths.create_private_file(str(file))
    modes = [path.stat().st_mode & 0o777 for path in (file.parent.parent, file.parent, file)]
    assert modes == [0o700, 0o700, 0o600]

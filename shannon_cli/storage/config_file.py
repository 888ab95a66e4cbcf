"""Reads and writes the configuration file as TOML. `config/` interprets its keys."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from shannon_cli.core.errors import UsageError, wrap_os_error
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.system import paths


def get_config_path() -> str:
    return os.path.join(paths.get_config_directory(), "config.toml")


def has_config_file() -> bool:
    # Without a home directory the path is relative, and the current directory is untrusted.
    return os.path.isabs(get_config_path()) and os.path.lexists(get_config_path())


def parse_config(text: str) -> JsonObject:
    import tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{get_config_path()} is not valid TOML: {error}") from None


def write_value(
    read_text: Callable[[], str],
    key_path: Sequence[str],
    value: Any,
    validate_config: Callable[[JsonObject], object],
) -> None:
    """Set one value and preserve the comments. Nothing is written if `validate_config` raises."""
    from contextlib import closing

    import tomlkit

    from shannon_cli.system.files import AtomicFileWriter
    from shannon_cli.system.locked_file import LockedFile

    with wrap_os_error(f"write {get_config_path()}"):
        os.makedirs(paths.get_config_directory(), exist_ok=True)
        lock = LockedFile(get_config_path() + ".lock", 0o600)
    with closing(lock):
        text = read_text()
        parse_config(text)  # raises our own message if the file is invalid
        document = tomlkit.parse(text)
        table: Any = document
        for key in key_path[:-1]:
            table = table.setdefault(key, {})
            if not isinstance(table, dict):
                raise UsageError(f"{key} is not a table in {get_config_path()}")
        table[key_path[-1]] = value
        text = tomlkit.dumps(document)
        validate_config(parse_config(text))
        AtomicFileWriter(get_config_path(), 0o600).replace_contents([text.encode()])

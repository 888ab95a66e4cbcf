"""The API keys that `shannon login` stores.

An entry is named by the server's base URL. Format version 1 named it by the origin (scheme, host
and port), and such an entry still applies to every base URL at that origin that has no entry.
"""

import os
from contextlib import closing, suppress

from shannon_cli.core import jsonio
from shannon_cli.core.address import Address
from shannon_cli.core.errors import UsageError, wrap_os_error
from shannon_cli.core.redaction import Secret
from shannon_cli.system import paths

FORMAT_VERSION = 2


def get_keys_path() -> str:
    return os.path.join(paths.get_data_directory(), "keys.json")


def load_api_keys() -> dict[str, Secret]:
    path = get_keys_path()
    if not os.path.exists(path):
        return {}
    with wrap_os_error(f"read {path}"), open(path, "rb") as file:
        content = file.read()
    with suppress(ValueError):
        match jsonio.loads_trusted(content):
            case {"version": 1 | 2, "keys": dict(api_keys)}:
                return {name: Secret(str(api_key)) for name, api_key in api_keys.items()}
    raise UsageError(f"{path} is corrupt, or from a newer shannon", "Remove it and log in again.")


def find_effective_entry_name(api_keys: dict[str, Secret], address: Address) -> str | None:
    """Return the name of the entry in `api_keys` that applies to `address`, if any."""
    names = _get_entry_name(address), address.origin
    return next((name for name in names if name in api_keys), None)


def store_api_key(address: Address, api_key: Secret | None) -> None:
    """Store `api_key`. If it is None, delete every entry that applies to `address`."""
    from shannon_cli.system.files import AtomicFileWriter
    from shannon_cli.system.locked_file import LockedFile

    path = get_keys_path()
    with wrap_os_error(f"write {path}"):
        paths.make_private_directory(paths.get_data_directory())
        lock = LockedFile(path + ".lock", 0o600)
    with closing(lock):
        api_keys = load_api_keys()
        if api_key:
            api_keys[_get_entry_name(address)] = api_key
        else:
            api_keys.pop(_get_entry_name(address), None)
            api_keys.pop(address.origin, None)
        plaintext_keys = {name: secret.get_secret_value() for name, secret in api_keys.items()}
        content = jsonio.dump_line({"version": FORMAT_VERSION, "keys": plaintext_keys})
        AtomicFileWriter(path, 0o600).replace_contents([content])
        os.chmod(path, 0o600)


def _get_entry_name(address: Address) -> str:
    # The trailing slash distinguishes a base URL with an empty path from an origin.
    return address.normalized_url + "/"

"""Tool names of the form `SERVER__TOOL` that are valid in every API."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence, Set

from shannon_cli.core import jsonio
from shannon_cli.tools.definitions import MAX_TOOL_NAME_LENGTH


def build_tool_names(pairs: Sequence[tuple[str, str]], reserved_names: Set[str]) -> list[str]:
    """Return a name for each (server, tool). An overlong or duplicate name ends in a checksum."""
    candidate_names = [_sanitize_name(f"{server}__{tool}") for server, tool in pairs]
    name_counts = Counter([*candidate_names, *reserved_names])
    names = []
    for name, pair in zip(candidate_names, pairs, strict=True):
        if name_counts[name] > 1 or len(name) > MAX_TOOL_NAME_LENGTH:
            suffix = f"_{zlib.crc32(jsonio.dumps(pair)):08x}"
            name = name[: MAX_TOOL_NAME_LENGTH - len(suffix)] + suffix
        names.append(name)
    return names


def _sanitize_name(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return f"_{name}" if name[0].isdigit() or name[0] == "-" else name

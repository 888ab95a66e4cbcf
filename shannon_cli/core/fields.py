"""Looking up a field by name, ignoring case and word separators."""

import re
from functools import lru_cache
from typing import Any

from shannon_cli.core.errors import UsageError, truncate_for_display


@lru_cache(1024)
def normalize_name(name: str) -> str:
    """Case-fold `name`, and replace underscores, hyphens and whitespace with single spaces."""
    return " ".join(re.sub(r"[_-]", " ", name.casefold()).split())


@lru_cache(1024)  # every row of a table has the same names
def find_field_name(name: str, names: tuple[str, ...]) -> str | None:
    """Return the item of `names` that matches `name`. Raise UsageError if it is ambiguous."""
    matches = [other for other in names if normalize_name(other) == normalize_name(name)]
    if name in matches:
        return name
    if len(matches) > 1:
        raise UsageError(f"ambiguous field {name!r}: {truncate_for_display(', '.join(matches))}")
    return matches[0] if matches else None


def lookup_field(name: str, fields: Any) -> Any:
    """Return the value of field `name`, or None. `a.b` indexes an object, and `a.0` an array."""
    if isinstance(fields, dict):
        if name in fields:
            return fields[name]
        matched_name = find_field_name(name, tuple(fields))
        if matched_name is not None:
            return fields[matched_name]
    if "." in name:
        outer, _, inner = name.partition(".")
        return lookup_field(inner, lookup_field(outer, fields))
    if isinstance(fields, list) and name.isdecimal() and int(name) < len(fields):
        return fields[int(name)]
    return None

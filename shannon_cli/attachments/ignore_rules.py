"""Matches patterns in .gitignore syntax against paths relative to the root of a search."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shannon_cli.attachments.encoding import detect_bom_encoding
from shannon_cli.attachments.text_files import read_file
from shannon_cli.core.errors import UsageError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class IgnoreSpec(NamedTuple):
    """The patterns of one file, which are relative to that file's directory."""

    spec: "GitIgnoreSpec"
    path_to_root: str  # from that directory down to the search root, if it is above the root
    path_from_root: str  # from the search root down to that directory, if it is below the root


def is_ignored(ignore_specs: Sequence[IgnoreSpec], path: str) -> bool:
    """The last spec that matches decides. The `path` of a directory ends with a slash."""
    for spec, path_to_root, path_from_root in reversed(ignore_specs):
        if path.startswith(path_from_root):
            is_match = spec.check_file(path_to_root + path.removeprefix(path_from_root)).include
            if is_match is not None:
                return is_match
    return False


def compile_exclude_patterns(patterns: Sequence[str], root: Path) -> list[IgnoreSpec]:
    """A pattern is relative to `root` (`gen/*`) or to the working directory (`src/gen/*`)."""
    if not patterns:
        return []
    patterns = [pattern.removeprefix("./") for pattern in patterns]
    for pattern in patterns:
        if _compile_pattern(pattern) is None:
            raise UsageError(f"{pattern!r} is not a valid pattern (--exclude)")
    return [_build_ignore_spec(patterns, root), _build_ignore_spec(patterns)]


def load_ancestor_gitignores(root: Path) -> list[IgnoreSpec]:
    """Load ignore files above `root`, up to the repository root or else the working directory."""
    root = root.resolve()
    repositories = [path for path in (root, *root.parents) if (path / ".git").exists()]
    top_directory = repositories[0] if repositories else Path.cwd().resolve()
    return [
        _build_ignore_spec(_read_gitignore_lines(directory), root.relative_to(directory))
        for directory in reversed(root.parents)
        if directory.is_relative_to(top_directory) and (directory / ".gitignore").is_file()
    ]


def load_directory_gitignore(directory: str, path_from_root: str) -> IgnoreSpec:
    return _build_ignore_spec(_read_gitignore_lines(Path(directory)), path_from_root=path_from_root)


def _read_gitignore_lines(directory: Path) -> list[str]:
    path = directory / ".gitignore"
    data = read_file(str(path)) if os.path.isfile(path) else b""
    text = data.decode(detect_bom_encoding(data) or "utf-8", "replace")
    return text.removeprefix("\ufeff").splitlines()


def _build_ignore_spec(
    lines: Iterable[str], path_to_root: Path = Path(), path_from_root: str = ""
) -> IgnoreSpec:
    """Skip invalid lines, as git does, and lines that match the explicitly requested root."""
    from pathspec import GitIgnoreSpec

    root_prefix = path_to_root.as_posix().strip("/") + "/" if path_to_root.parts else ""
    valid_lines = []
    for line in lines:
        spec = _compile_pattern(line)
        if spec is not None and not (root_prefix and spec.match_file(root_prefix)):
            valid_lines.append(line)
    return IgnoreSpec(GitIgnoreSpec.from_lines(valid_lines), root_prefix, path_from_root)


def _compile_pattern(line: str) -> "GitIgnoreSpec | None":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return None

"""Lists the files of a directory or a glob pattern, sorted by name.

Both use one traversal. The segments of a pattern before its first wildcard are the root. On the way
down, each name consumes one of the other segments, and `**` matches any number of names. When no
segment remains, the file matches, or the entire directory does. A plain directory has no segments.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from shannon_cli.attachments import ignore_rules
from shannon_cli.attachments.ignore_rules import IgnoreSpec
from shannon_cli.core.errors import UsageError

_PatternSegments = tuple[str, ...]  # the segments that are not yet matched
_FULLY_MATCHED: _PatternSegments = ()
_MAX_DISPLAYED_PATHS = 3


class FileMatch(NamedTuple):
    path: str
    relative_path: str  # relative to the root, with forward slashes
    read_error: str | None = None


class _Directory(NamedTuple):
    relative_path: str  # empty for the root, and otherwise with a trailing slash
    patterns: set[_PatternSegments]
    ignore_specs: list[IgnoreSpec]


class FileSearch:
    def __init__(
        self, name: str, exclude: Sequence[str], output_paths: Collection[str], restricted: bool
    ) -> None:
        """`output_paths`, the files that the command writes, are skipped.

        A `restricted` search also applies .gitignore, and follows no symlink out of the root.
        """
        self._name = name
        self._root, self._pattern = _split_glob(name)
        self._restricted = restricted
        self._exclude_specs = ignore_rules.compile_exclude_patterns(exclude, self._root)
        self._output_paths = {os.path.realpath(path) for path in output_paths}
        self._visited_link_targets: set[str] = set()
        self.skipped_paths: dict[str, str] = {}  # the reason, by path

    def iter_files(self) -> Iterator[FileMatch]:
        if not self._root.is_dir():
            return
        specs = ignore_rules.load_ancestor_gitignores(self._root) if self._restricted else []
        # An explicit stack, because directories can nest deeper than the recursion limit.
        stack = [self._iter_entries(_Directory("", {self._pattern}, specs))]
        while stack:
            entry = next(stack[-1], None)
            if entry is None:
                stack.pop()
            elif isinstance(entry, FileMatch):
                yield entry
            else:
                stack.append(self._iter_entries(entry))

    def make_no_match_error(self) -> UsageError:
        hint = f"Skipped: {format_skipped_paths(self.skipped_paths)}." if self.skipped_paths else ""
        if self._pattern == _FULLY_MATCHED:
            return UsageError(f"the directory {self._name} has no file to send", hint)
        return UsageError(f"the pattern {self._name} matches no file to send", hint)

    def _iter_entries(self, directory: _Directory) -> Iterator[FileMatch | _Directory]:
        """Yield the files of `directory`, and then its subdirectories."""
        path = (self._root / directory.relative_path).as_posix()
        try:
            names = os.listdir(path)
        except OSError as error:
            message = f"cannot read {path}: {error.strerror}"
            yield FileMatch(path, directory.relative_path or ".", message)
            return
        if self._restricted and ".gitignore" in names:
            spec = ignore_rules.load_directory_gitignore(path, directory.relative_path)
            directory = directory._replace(ignore_specs=[*directory.ignore_specs, spec])
        for name in sorted(names, key=lambda name: (os.path.isdir(Path(path, name)), name)):
            if entry := self._resolve_entry(directory, name):
                yield entry

    def _resolve_entry(self, parent: _Directory, name: str) -> FileMatch | _Directory | None:
        relative_path = parent.relative_path + name
        path = (self._root / relative_path).as_posix()
        patterns = _advance_patterns(parent.patterns, name)
        is_directory = os.path.isdir(path)
        if is_directory and patterns:
            relative_path += "/"
        elif _FULLY_MATCHED not in patterns:
            return None
        reason = self._get_ignore_reason(relative_path, parent.ignore_specs)
        if reason := reason or self._get_target_skip_reason(path, parent.ignore_specs):
            self.skipped_paths[path] = reason
            return None
        if is_directory:
            return _Directory(relative_path, patterns, parent.ignore_specs)
        read_error = None if os.path.isfile(path) else f"{path} is not a regular file"
        return FileMatch(path, relative_path, read_error)

    def _get_ignore_reason(self, relative_path: str, specs: list[IgnoreSpec]) -> str | None:
        if relative_path.startswith(".") or "/." in relative_path:
            return "hidden"
        if ignore_rules.is_ignored(self._exclude_specs, relative_path):
            return "excluded"
        return "in .gitignore" if ignore_rules.is_ignored(specs, relative_path) else None

    def _get_target_skip_reason(self, path: str, specs: list[IgnoreSpec]) -> str | None:
        """Check the file that `path` resolves to, which for a symlink is its target."""
        if self._output_paths and os.path.realpath(path) in self._output_paths:
            return "written by this command"
        is_link, is_directory = os.path.islink(path), os.path.isdir(path)
        target = os.path.realpath(path) if is_link else path
        if is_link and is_directory:
            is_cycle = is_inside_directory(os.path.dirname(path), target)
            if is_cycle or target in self._visited_link_targets:
                return "symlinked to a visited directory"
            self._visited_link_targets.add(target)
        if not self._restricted:
            return None
        if is_link and not is_inside_directory(target, self._root):
            return "symlinked outside the directory"
        if not is_directory and not os.path.isfile(target):
            return "not a regular file"
        if not is_link:
            return None
        relative_path = Path(target).relative_to(os.path.realpath(self._root)).as_posix()
        return self._get_ignore_reason(relative_path + ("/" if is_directory else ""), specs)


def is_inside_directory(path: str, directory: str | Path) -> bool:
    """Symlinks in both paths are resolved first."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))


def format_skipped_paths(skipped_paths: dict[str, str]) -> str:
    """Return a summary such as "2 hidden (.env, .git); 1 binary (a.pyc)"."""
    paths_by_reason: dict[str, list[str]] = {}
    for path, reason in skipped_paths.items():
        paths_by_reason.setdefault(reason, []).append(" ".join(path.splitlines()))
    groups = []
    for reason, paths in paths_by_reason.items():
        suffix = ", ..." if len(paths) > _MAX_DISPLAYED_PATHS else ""
        groups.append(f"{len(paths)} {reason} ({', '.join(paths[:_MAX_DISPLAYED_PATHS])}{suffix})")
    return "; ".join(groups)


def _split_glob(name: str) -> tuple[Path, _PatternSegments]:
    """Return the root directory, and the pattern segments below it."""
    segments = Path(name).parts
    end = len(segments)
    # The name of a directory may contain brackets, as in app/[id]/*.tsx.
    while re.search(r"[*?[]", "".join(segments[:end])) and not os.path.isdir(Path(*segments[:end])):
        end -= 1
    pattern = segments[end:]
    if pattern and name.endswith(("/", os.sep)):  # a trailing slash matches only directories
        pattern += ("*",)
    return Path(*segments[:end]), pattern


def _advance_patterns(patterns: set[_PatternSegments], name: str) -> set[_PatternSegments]:
    """Return the segments that remain of `patterns` after matching the directory entry `name`."""
    remaining_patterns = set()
    for segments in patterns:
        while segments and segments[0] == "**":
            remaining_patterns.add(segments)
            segments = segments[1:]
        if segments == _FULLY_MATCHED or fnmatch(name, segments[0]):
            remaining_patterns.add(segments[1:])
    return remaining_patterns

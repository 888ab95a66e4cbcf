"""Rejects a command line in which part of the prompt would be parsed as an option.

In `shannon ask what does sort -o notes.txt do`, click sees the option `-o notes.txt`. So the
arguments are first checked for the order of positionals and options, which click discards.
"""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from shannon_cli.cli.options import OUTPUT_FILE_OPTION_NAMES, Option
from shannon_cli.core.errors import UsageError, truncate_for_display

_QUOTING_HINT = "Put the entire prompt in quotes. If it begins with a dash, put -- before it."
_TEXT_OPTION_NAMES = ("system", "template")


class _Token(NamedTuple):
    text: str
    is_positional: bool
    option: Option | None = None  # the last one, if several short flags are combined

    @property
    def option_name(self) -> str | None:
        return self.option.name if self.option else None


def validate_argument_order(arguments: Sequence[str], options: Sequence[Option]) -> None:
    tokens = list(_tokenize_arguments(arguments, options))
    _reject_extra_file_argument(tokens)
    positional_indices = [index for index, token in enumerate(tokens) if token.is_positional]
    if not positional_indices:
        return
    first_index, last_index = positional_indices[0], positional_indices[-1]
    for token in tokens[first_index:last_index]:
        if not token.is_positional:
            raise UsageError(f"{_format_flag(token)} is in the middle of the prompt", _QUOTING_HINT)
    if sum(not _has_whitespace(tokens[index].text) for index in positional_indices) > 1:
        _reject_output_options(tokens[last_index:])


def _reject_extra_file_argument(tokens: list[_Token]) -> None:
    """Detect an unquoted `-f *.py`, which the shell expands to several arguments."""
    for token, next_token in pairwise(tokens):
        follows_file_option = token.option_name == "file" and next_token.is_positional
        if follows_file_option and _is_probable_path(next_token.text):
            name = truncate_for_display(next_token.text, 80)
            raise UsageError(
                f"-f takes one file, so the name {name} would become part of the prompt",
                "Repeat -f, or put the pattern in quotes: -f 'src/*.py'",
            )


def _is_probable_path(argument: str) -> bool:
    """A bare word, such as "build", may name a directory by chance."""
    return os.path.isfile(argument) or (os.path.isdir(argument) and bool(os.path.dirname(argument)))


def _reject_output_options(tokens: list[_Token]) -> None:
    for token in tokens:
        if token.option_name in OUTPUT_FILE_OPTION_NAMES:
            message = f"{_format_flag(token)} would write a file, but may be part of the prompt"
            raise UsageError(message, _QUOTING_HINT)


def _tokenize_arguments(arguments: Sequence[str], options: Sequence[Option]) -> Iterator[_Token]:
    """Stop at `--`, after which nothing is ambiguous. An option's value is not a token."""
    options_by_flag = {flag: option for option in options for flag in option.flags}
    remaining = iter(arguments)
    for text in remaining:
        if text == "--":
            return
        if text == "-" or not text.startswith("-"):
            yield _Token(text, is_positional=True)
            continue
        parse_option = _parse_long_option if text.startswith("--") else _parse_short_options
        option, has_inline_value = parse_option(text, options_by_flag)
        yield _Token(text, False, option)
        if option and option.metavar and not has_inline_value:
            next(remaining, None)


def _parse_long_option(text: str, options_by_flag: dict[str, Option]) -> tuple[Option | None, bool]:
    """Return the option, and whether its value is in the same argument."""
    flag, equals, _ = text.partition("=")
    if _has_whitespace(flag):
        raise _make_ambiguous_option_error(text)
    return options_by_flag.get(flag), bool(equals)


def _parse_short_options(
    text: str, options_by_flag: dict[str, Option]
) -> tuple[Option | None, bool]:
    """Parse `-qoFILE`: boolean flags, then at most one option with its value."""
    option = None
    value = ""
    for value_offset, letter in enumerate(text[1:], 2):
        option = options_by_flag.get(f"-{letter}")
        if option is None or option.metavar:
            value = text[value_offset:]
            break
    is_text_value = option and option.name in _TEXT_OPTION_NAMES and not value[:1].isspace()
    if _has_whitespace(text) and not is_text_value:
        raise _make_ambiguous_option_error(text)
    return option, bool(value)


def _has_whitespace(text: str) -> bool:
    return any(character.isspace() for character in text)


def _format_flag(token: _Token) -> str:
    if token.option:
        return token.option.flags[0]
    return truncate_for_display(token.text.partition("=")[0], 40)


def _make_ambiguous_option_error(text: str) -> UsageError:
    message = f"{truncate_for_display(text, 40)!r} would be parsed as an option"
    return UsageError(message, _QUOTING_HINT)

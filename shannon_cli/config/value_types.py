"""The types of settings. Each converts a flag's text, a TOML value or a Python argument."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from shannon_cli.core import jsonio
from shannon_cli.core.jsonio import JsonObject

T = TypeVar("T")


class ValueType(Generic[T]):
    expected: str  # completes the message "KEY must be ..."
    can_quote_value = False  # in that message; free text could be an API key

    def convert_value(self, value: Any) -> T:
        """Return `value` in the form that the program uses, or raise ValueError."""
        raise NotImplementedError

    def resolve_paths(self, value: Any, directory: str) -> Any:
        """Return the converted `value` with each file name made relative to `directory`."""
        return value

    def has_empty_path(self, value: Any) -> bool:
        return False


class Boolean(ValueType[bool]):
    expected = "true or false"
    can_quote_value = True

    def convert_value(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise ValueError
        return value


class Text(ValueType[str]):
    expected = "text"

    def convert_value(self, value: Any) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError
        return str(value)


class Choice(Text):
    can_quote_value = True

    def __init__(self, *choices: str) -> None:
        self.choices = choices
        self.expected = f"one of {', '.join(choices)}"

    def convert_value(self, value: Any) -> str:
        if value not in self.choices:
            raise ValueError
        return str(value)


class Integer(ValueType[int]):
    can_quote_value = True

    def __init__(self, minimum: int, maximum: int = 10**15) -> None:
        self._range = range(minimum, maximum + 1)
        self.expected = f"an integer from {minimum} to {maximum:,}"

    def convert_value(self, value: Any) -> int:
        number = int(str(value))
        if number not in self._range:
            raise ValueError
        return number


class Number(ValueType[float]):
    can_quote_value = True

    def __init__(self, minimum: float, maximum: int, *, excludes_minimum: bool = False) -> None:
        self._minimum = minimum
        self._maximum = maximum
        self._excludes_minimum = excludes_minimum
        lower_bound = f"above {minimum}, up" if excludes_minimum else f"from {minimum}"
        self.expected = f"a number {lower_bound} to {maximum:,}"

    def convert_value(self, value: Any) -> float:
        number = float(str(value))
        is_excluded = self._excludes_minimum and number == self._minimum
        if is_excluded or not self._minimum <= number <= self._maximum:  # NaN fails this too
            raise ValueError
        return number


class FileName(Text):
    expected = "a file name"

    def convert_value(self, value: Any) -> str:
        text = super().convert_value(os.fspath(value) if isinstance(value, os.PathLike) else value)
        if self.is_path(text) and "\0" in text:
            raise ValueError
        return text

    def is_path(self, text: str) -> bool:
        return text != "-"

    def resolve_paths(self, value: Any, directory: str) -> Any:
        if not self.is_path(value):
            return value
        return os.path.join(directory, os.path.expanduser(value))

    def has_empty_path(self, value: Any) -> bool:
        return not value and self.is_path(value)


class AttachmentName(FileName):
    """A path or, in a batch, a template that takes each row's path from a column."""

    def is_path(self, text: str) -> bool:
        return super().is_path(text) and "{{" not in text


class Schema(FileName):
    expected = "a file name, a JSON Schema or a list of fields such as 'name, age int'"

    def convert_value(self, value: Any) -> str:
        return super().convert_value(jsonio.to_text(value) if isinstance(value, dict) else value)

    def is_path(self, text: str) -> bool:
        """In JSON or the short form, a dot or a slash occurs only with quotes, braces or labels."""
        return re.search("[./]", text) is not None and re.search('["{|]', text) is None


class ListOf(ValueType[Sequence[str]]):
    """A repeatable setting. A single item needs no list around it."""

    def __init__(self, item_type: Text) -> None:
        self.item_type = item_type
        self.expected = f"{item_type.expected}, or an array of such values"

    def convert_value(self, value: Any) -> Sequence[str]:
        return [self.item_type.convert_value(item) for item in _wrap_in_list(value)]

    def resolve_paths(self, value: Any, directory: str) -> Any:
        return [self.item_type.resolve_paths(item, directory) for item in value]

    def has_empty_path(self, value: Any) -> bool:
        return any(map(self.item_type.has_empty_path, value))


class Table(ValueType[Mapping[str, Any]]):
    """A mapping, or NAME=VALUE items. Tables are merged across the sources, entry by entry."""

    expected = "NAME=VALUE, or a table"

    def convert_value(self, value: Any) -> Mapping[str, Any]:
        if isinstance(value, Mapping):
            # The round trip converts TOML dates, and rejects what JSON cannot hold.
            table: JsonObject = jsonio.loads_trusted(jsonio.dumps(dict(value)))
            return table
        items = [TEXT.convert_value(item).partition("=") for item in _wrap_in_list(value)]
        if not all(name and separator for name, separator, _ in items):
            raise ValueError
        return {name: self._parse_item(text) for name, _, text in items}

    def _parse_item(self, text: str) -> Any:
        return text


class JsonTable(Table):
    """The VALUE of an item is parsed as JSON where possible."""

    def _parse_item(self, text: str) -> Any:
        try:
            return jsonio.loads(text)
        except ValueError:
            return text


class ColumnTable(Table):
    expected = "FIELD=COLUMN, or a table of columns"

    def convert_value(self, value: Any) -> Mapping[str, Any]:
        table = super().convert_value(value)
        if not all(isinstance(column, str) for column in table.values()):
            raise ValueError
        return table


class PriceTable(Table):
    expected = (
        "a table of input and output (and cached_input) by model. "
        'Quote a name with a dot in it: prices."gpt-4.1".input'
    )

    def convert_value(self, value: Any) -> Mapping[str, Any]:
        if not isinstance(value, dict) or not all(map(_is_price, value.values())):
            raise ValueError
        return value


class CommandLine(ValueType[str | Sequence[str]]):
    expected = "text for the shell, or an array of arguments"

    def convert_value(self, value: Any) -> str | Sequence[str]:
        arguments = _wrap_in_list(value)
        if not arguments or not all(isinstance(argument, str) for argument in arguments):
            raise ValueError
        return value if isinstance(value, str) else arguments


def _is_price(price: Any) -> bool:
    if not isinstance(price, dict) or price.keys() - {"cached_input"} != {"input", "output"}:
        return False
    return all(type(number) in (int, float) and 0 <= number < 1e9 for number in price.values())


def _wrap_in_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


BOOLEAN = Boolean()
TEXT = Text()
TEXT_LIST = ListOf(TEXT)
FILE = FileName()
FILE_LIST = ListOf(FILE)
SCHEMA = Schema()
COUNT = Integer(1)
SECONDS = Number(0, 10**6, excludes_minimum=True)

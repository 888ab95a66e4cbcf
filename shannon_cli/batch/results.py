"""The result of a batch row, and its JSON form. docs/formats.md describes the fields."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar, Self

from shannon_cli.core import jsonio
from shannon_cli.core.errors import PartialBatchError
from shannon_cli.core.events import ResponseCompleted
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import Message
from shannon_cli.core.response import ModelResponse
from shannon_cli.core.result import RequestResult
from shannon_cli.core.usage import UsageTotals

RESULT_LINE_START = b'{"batch_format":'
_OPTIONAL_FIELDS = ("request", "slot", "max_tokens", "check", "rounds")
_ROW_FIELDS = ("id", "input", *_OPTIONAL_FIELDS)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RowResult(RequestResult):
    """The result of one row. Each field of its JSON line is an attribute with the same name."""

    batch_format: ClassVar[int] = 1
    id: str
    input: JsonObject
    request: str | None = None  # the fingerprint in hex; None if the row was not sent
    slot: str | None = None  # in a results file, a later line with the same slot supersedes this
    max_tokens: int | None = None
    check: str | None = None  # the hash of the JSON validator
    rounds: Sequence[Message] | None = None  # finished tool calls, which a retry must not repeat
    unsent_status: str | None = None
    extra_fields: JsonObject = field(default_factory=dict)  # added to a stored line by its owner

    @classmethod
    def from_unsent_row(
        cls, row_id: str, row_fields: JsonObject, status: str, error_message: str | None
    ) -> Self:
        error = None if error_message is None else PartialBatchError(error_message)
        response = ModelResponse(None, ResponseCompleted(error))
        return cls(response, UsageTotals(), id=row_id, input=row_fields, unsent_status=status)

    @classmethod
    def from_dict(cls, fields: JsonObject) -> Self:
        """The inverse of `to_dict`."""
        if "request" not in fields:
            message = fields["error"]["message"] if fields["error"] else None
            return cls.from_unsent_row(fields["id"], fields["input"], fields["status"], message)
        row_fields: JsonObject = {name: fields.get(name) for name in _ROW_FIELDS}
        extra_names = [name for name in fields if name not in row_fields and not hasattr(cls, name)]
        extra_fields = {name: fields[name] for name in extra_names}
        return cls(**vars(RequestResult.from_dict(fields)), **row_fields, extra_fields=extra_fields)

    def to_dict(self) -> JsonObject:
        """Return the JSON result, as `shannon batch` writes it."""
        fields = {"batch_format": self.batch_format, "id": self.id, "input": self.input}
        fields |= super().to_dict()
        for name in _OPTIONAL_FIELDS:
            if (value := getattr(self, name)) is not None:
                fields[name] = value
        return fields | self.extra_fields

    @property
    def status(self) -> str:
        return self.unsent_status or super().status

    @property
    def error(self) -> JsonObject | None:
        if self.unsent_status and self.exception:
            return {"message": self.exception.message}
        return super().error


def parse_result_line(line: bytes) -> RowResult:
    return RowResult.from_dict(jsonio.loads_trusted(line))


def build_line_prefix(id_json: bytes, fields_json: bytes) -> bytes:
    """Return the start of a result line, which depends only on the row."""
    version = RowResult.batch_format
    return b'%b%d,"id":%b,"input":%b,' % (RESULT_LINE_START, version, id_json, fields_json)


@lru_cache(maxsize=16)
def build_unsent_line_suffix(status: str, error_message: str | None) -> bytes:
    """Return an unsent row's line after its prefix. Cached, since --sample skips most rows."""
    line = jsonio.dump_line(RowResult.from_unsent_row("", {}, status, error_message).to_dict())
    return line.removeprefix(build_line_prefix(b'""', b"{}"))

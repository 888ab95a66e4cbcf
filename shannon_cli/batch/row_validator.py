"""Validates the records of a batch input, and computes their fingerprints."""

from collections.abc import Callable
from typing import NamedTuple

from shannon_cli.attachments.loader import Attachment
from shannon_cli.batch.fingerprint import RequestFingerprinter
from shannon_cli.batch.row_requests import RowContent, RowRequestBuilder, is_blank
from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, UsageError, truncate_for_display
from shannon_cli.core.fields import lookup_field
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.datasets.records import Record
from shannon_cli.middleware.pipeline import Pipeline


class SkippedRow(NamedTuple):
    """The reason why a row is not sent."""

    status: str
    error: str | None  # None if skipping the row is not a failure
    code: ErrorCode | None = None


EMPTY_ROW = SkippedRow("empty", None)
_UPSTREAM_PREFIX = "failed in the upstream batch: "


class ValidatedRow(NamedTuple):
    explicit_id: str | None
    content: RowContent
    fingerprint: bytes | SkippedRow


class RowValidator:
    def __init__(
        self,
        request_builder: RowRequestBuilder,
        fingerprinter: RequestFingerprinter,
        pipeline: Pipeline,
        read_file: Callable[[str], Attachment],
        will_pack: bool,
    ) -> None:
        self.request_builder = request_builder
        self.fingerprinter = fingerprinter
        self._pipeline = pipeline
        self._read_file = read_file
        self._will_pack = will_pack
        self._fingerprint_text: Callable[[bytes], bytes] | None = None
        self.has_unpackable_rows = False

    def validate_record(self, record: Record) -> ValidatedRow:
        """Raise UsageError if `record` is invalid. An empty or unreadable row is only skipped."""
        content = RowContent(record.fields, (), record.images)
        if record.read_error:
            skipped_row = SkippedRow("unreadable", record.read_error, record.error_code)
            return ValidatedRow(record.fields.get("name"), content, skipped_row)
        if self.request_builder.input_kind == "results":
            return self._validate_result_row(record.fields)
        return self._validate_content(content)

    def _validate_result_row(self, result: JsonObject) -> ValidatedRow:
        """Validate a row that is the result of an upstream batch."""
        if not isinstance(result.get("input"), dict) or not isinstance(result.get("status"), str):
            raise UsageError('the row is not a batch result: invalid "input" or "status" field')
        content = RowContent(self._merge_result_fields(result))
        row_id = jsonio.to_text(result.get("id"))
        if result["status"] == EMPTY_ROW.status:
            return ValidatedRow(row_id, content, EMPTY_ROW)
        if result.get("error"):
            cause = str(lookup_field("message", result["error"])).removeprefix(_UPSTREAM_PREFIX)
            message = _UPSTREAM_PREFIX + truncate_for_display(cause)
            return ValidatedRow(row_id, content, SkippedRow(result["status"], message))
        row = self._validate_content(content)
        return row if self.request_builder.options.id_field else row._replace(explicit_id=row_id)

    def _validate_content(self, content: RowContent) -> ValidatedRow:
        if self.request_builder.is_empty(content):
            return ValidatedRow(self._get_empty_row_id(content.fields), content, EMPTY_ROW)
        explicit_id = self.request_builder.get_explicit_id(content.fields)
        if self.request_builder.options.file_name_templates:
            try:
                content = content._replace(files=self._read_row_files(content.fields))
            except UsageError as error:
                skipped_row = SkippedRow("unreadable", error.message, error.code)
                return ValidatedRow(explicit_id, content, skipped_row)
        return ValidatedRow(explicit_id, content, self._compute_fingerprint(content))

    def _compute_fingerprint(self, content: RowContent) -> bytes:
        """Also raise UsageError if the row's request is invalid."""
        builder = self.request_builder
        if self._fingerprint_text and builder.has_only_text(content):
            text = builder.render_prompt(content.fields)
            if not is_blank(text):  # a request that differs only in its text has been validated
                text_as_json = jsonio.dumps(text)
                self._pipeline.check_api_key_leak(text_as_json)
                return self._fingerprint_text(text_as_json)
        request = builder.build_request(content)
        self._validate_packable(content)
        try:
            self._pipeline.validate_request(request)
            fingerprint = self.fingerprinter.compute_fingerprint(request)
        except (KeyError, TypeError, AttributeError):
            raise UsageError("malformed tools, tool_choice or response_format field") from None
        if self._fingerprint_text is None and builder.has_only_text(content):
            build_request = builder.build_text_request
            self._fingerprint_text = self.fingerprinter.make_text_fingerprinter(build_request)
        return fingerprint

    def _get_empty_row_id(self, fields: JsonObject) -> str | None:
        id_field = self.request_builder.options.id_field
        if id_field and is_blank(lookup_field(id_field, fields)):
            return None
        return self.request_builder.get_explicit_id(fields)

    def _read_row_files(self, fields: JsonObject) -> list[Attachment]:
        files = []
        for template in self.request_builder.options.file_name_templates:
            for field in template.unbound_names:
                if is_blank(lookup_field(field, fields)):
                    raise UsageError(f"the file name field {field!r} is missing or empty")
            files.append(self._read_file(template.render_text(fields).strip()))
        return files

    def _validate_packable(self, content: RowContent) -> None:
        has_images = content.images or any(file.images for file in content.files)
        if has_images or self.request_builder.has_row_messages(content.fields):
            self.has_unpackable_rows = True
            if self._will_pack:
                part = "an image" if has_images else "its own messages"
                raise UsageError(f"a row with {part} cannot be packed", code=ErrorCode.CANNOT_PACK)

    def _merge_result_fields(self, result: JsonObject) -> JsonObject:
        """Merge the input fields of `result`, its output, and any other required fields."""
        fields = dict(result["input"])
        for name in ("answer", "data"):
            if name in result and name in fields:
                fields[f"input_{name}"] = fields.pop(name)
        if isinstance(data := result.get("data"), dict):
            fields |= {name: value for name, value in data.items() if name not in fields}
        fields["answer"] = result.get("answer")
        for name in self.request_builder.get_required_columns():
            if lookup_field(name, fields) is None and lookup_field(name, result) is not None:
                fields[name] = lookup_field(name, result)
        return fields

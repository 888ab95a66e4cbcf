"""Prompt packing: encodes many rows in one request, and decodes their outputs from the response.

The rows are sent as one JSON object under short keys, so no text in a row can break the framing.
The common prompt is sent once. The response schema requires the same keys, and outputs are matched
by key, never by index.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from shannon_cli.batch.row_requests import RowRequestBuilder, is_blank
from shannon_cli.batch.rows import Row
from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, ShannonError, UsageError
from shannon_cli.core.fields import lookup_field
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import make_user_message
from shannon_cli.core.request import Request
from shannon_cli.prompts import validators
from shannon_cli.prompts.builder import PromptBuilder, join_paragraphs, wrap_file
from shannon_cli.prompts.schema import make_closed_object_schema

_PACK_INSTRUCTION = (
    "The JSON object at the end holds separate rows under short keys. Answer each row on its own, "
    "as if it were the only one. Reply with one JSON object that has exactly the same keys, "
    "each with the answer for its row."
)
_ROW_SCHEMA_NAME = "shannon_row"
_TOKENS_PER_KEY = 8


class CommonPrompt(NamedTuple):
    """The part of a prompt that must be equal for all rows of a pack."""

    system: str | None
    task: str


class PackCodec:
    def __init__(self, request_builder: RowRequestBuilder) -> None:
        self._request_builder = request_builder
        self._prompt_builder = request_builder.prompt_builder
        self._row_format = self._prompt_builder.base_request.response_format

    def split_row(self, row: Row) -> tuple[CommonPrompt, Any]:
        """Return the common prompt of `row` and its per-row payload."""
        fields, files, _ = row.content
        template = self._prompt_builder.template
        if template is None:
            payload: JsonObject = {"prompt": self._request_builder.render_prompt(fields)}
            task = "Each row is a prompt to answer."
        else:
            values = {name: lookup_field(name, fields) for name in template.placeholder_names}
            payload = {name: value for name, value in values.items() if value is not None}
            task = template.render_text({name: "{{" + name + "}}" for name in payload})
            if self._request_builder.appends_input:
                payload["input"] = fields["input"]
                task = join_paragraphs(task, "{{input}}")
            task = f"The task, in which a row's own text takes the place of the braces:\n{task}"
        if file_texts := [wrap_file(file.name, file.utf8) for file in files]:
            payload["attached files"] = join_paragraphs(*file_texts)
        common_prompt = CommonPrompt(row.request.system, task)
        return common_prompt, next(iter(payload.values())) if len(payload) == 1 else payload

    def build_request(self, common_prompt: CommonPrompt, row_payloads: Sequence[Any]) -> Request:
        keys = make_row_keys(len(row_payloads))
        rows = jsonio.to_text(dict(zip(keys, row_payloads, strict=True)))
        files = [wrap_file(file.name, file.utf8) for file in self._prompt_builder.attachments]
        text = join_paragraphs(_PACK_INSTRUCTION, common_prompt.task, *files, f"The rows:\n{rows}")
        base_request = self._prompt_builder.base_request
        request = base_request.without_token_limit().with_messages(make_user_message(text))
        if (row_token_limit := base_request.token_limit) is not None:
            request = request._replace(max_tokens=(row_token_limit + _TOKENS_PER_KEY) * len(keys))
        response_format = {"type": "json_schema", "json_schema": self._build_schema_spec(keys)}
        return request._replace(system=common_prompt.system, response_format=response_format)

    def parse_row_outputs(self, text: str, row_count: int) -> list[str | None]:
        """Return each row's output in `text`, or None where it is missing or invalid."""
        outputs = _parse_unique_fields(text)
        return [self._convert_row_output(outputs.get(key)) for key in make_row_keys(row_count)]

    def _convert_row_output(self, value: Any) -> str | None:
        if value is not None and self._row_format is not None:
            return jsonio.dumps(value).decode()
        return value if isinstance(value, str) and not is_blank(value) else None

    def _build_schema_spec(self, row_keys: list[str]) -> JsonObject:
        spec: JsonObject = {"name": "answers", "strict": True}
        if self._row_format is None:
            schema = make_closed_object_schema({key: {"type": "string"} for key in row_keys})
        else:
            row_spec = self._row_format.get("json_schema", {"schema": {"type": "object"}})
            if not row_spec.get("strict"):
                del spec["strict"]
            reference = {"$ref": f"#/$defs/{_ROW_SCHEMA_NAME}"}
            schema = make_closed_object_schema(dict.fromkeys(row_keys, reference))
            schema["$defs"] = _build_schema_definitions(row_spec["schema"])
        return spec | {"schema": schema}


def make_row_keys(row_count: int) -> list[str]:
    return [f"r{number}" for number in range(1, row_count + 1)]


def validate_packable(prompt_builder: PromptBuilder) -> None:
    """Raise UsageError if the part of the request that all rows have prevents packing."""
    if prompt_builder.base_request.tools or prompt_builder.base_request.web_search:
        message = "a request with tools or web search cannot be packed"
        raise UsageError(message, code=ErrorCode.CANNOT_PACK)
    if any(file.images for file in prompt_builder.attachments):
        raise UsageError("a request with an image cannot be packed", code=ErrorCode.CANNOT_PACK)


def _build_schema_definitions(row_schema: JsonObject) -> JsonObject:
    """Return `row_schema` and its definitions as siblings: some servers reject nested `$defs`."""
    schema: JsonObject = _rewrite_schema_references(row_schema)
    definitions: JsonObject = {**schema.pop("definitions", {}), **schema.pop("$defs", {})}
    schema = {name: value for name, value in schema.items() if name not in ("$schema", "$id")}
    return definitions | {_ROW_SCHEMA_NAME: schema}


def _rewrite_schema_references(value: Any) -> Any:
    if isinstance(value, list):
        return [_rewrite_schema_references(item) for item in value]
    if not isinstance(value, dict):
        return value
    rewritten = {name: _rewrite_schema_references(item) for name, item in value.items()}
    reference = value.get("$ref")
    if isinstance(reference, str) and not reference.startswith("#/$defs/"):
        if reference.startswith("#/definitions/"):
            rewritten["$ref"] = reference.replace("definitions", "$defs", 1)
        elif reference == "#" or reference.startswith("#/"):
            rewritten["$ref"] = f"#/$defs/{_ROW_SCHEMA_NAME}{reference[1:]}"
    return rewritten


def _parse_unique_fields(text: str) -> JsonObject:
    """Parse the JSON object in `text`, if any. Duplicate keys are ambiguous, and are omitted."""
    try:
        output = validators.parse_json(text)
    except ShannonError:
        return {}
    if not isinstance(output.data, dict):
        return {}
    pairs = json.loads(output.content, object_pairs_hook=list, parse_int=str, parse_float=str)
    key_counts = Counter(key for key, _ in pairs)
    return {key: value for key, value in output.data.items() if key_counts[key] <= 1}

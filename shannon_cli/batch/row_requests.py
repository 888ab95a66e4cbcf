"""Builds the request and finds the id of a batch row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from shannon_cli.attachments.loader import Attachment
from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, UsageError
from shannon_cli.core.fields import lookup_field
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import SYSTEM_ROLES, validate_messages
from shannon_cli.core.request import Request
from shannon_cli.prompts.builder import PromptBuilder, join_paragraphs
from shannon_cli.prompts.template import Template

# Fields of an OpenAI batch body that another wire format has to translate.
_TOOL_FIELDS = ("web_search", "tools", "tool_choice")
_OUTPUT_FIELDS = ("max_tokens", "temperature", "reasoning_effort", "response_format")
_ID_FIELDS_BY_KIND: dict[str, tuple[str, ...]] = {"lines": (), "directory": ("name",)}
_TEXT_INPUT_KINDS = ("lines", "directory")  # the text of their rows is in the field `input`
_MISSING_PROMPT_MESSAGE = 'the row has no "prompt" or "messages" field'


class RowContent(NamedTuple):
    fields: JsonObject
    files: Sequence[Attachment] = ()
    images: Sequence[str] = ()


class RowOptions(NamedTuple):
    id_field: str | None = None
    file_name_templates: Sequence[Template] = ()  # each renders the path of a per-row attachment
    system_template: Template | None = None  # the system prompt, if it has placeholders
    is_model_explicit: bool = False  # explicitly set for this run, so it overrides a row's model
    is_system_explicit: bool = False


class RowRequestBuilder:
    def __init__(self, prompt_builder: PromptBuilder, input_kind: str, options: RowOptions) -> None:
        self.prompt_builder = prompt_builder
        self.input_kind = input_kind
        self.options = options
        self._base_request = prompt_builder.base_request
        self._template = prompt_builder.template
        # As in `ask`, the text is appended to a template that has no `input` placeholder.
        has_placeholder = self._template and self._template.has_placeholder("input")
        self.appends_input = input_kind in _TEXT_INPUT_KINDS and not has_placeholder
        self._file_fields = [name for t in options.file_name_templates for name in t.unbound_names]
        self._prompt_fields = self._get_text_fields() + self._file_fields
        default_id_fields = _ID_FIELDS_BY_KIND.get(input_kind, ("custom_id", "id"))
        self._id_fields = (options.id_field,) if options.id_field else default_id_fields

    def get_required_columns(self) -> list[str]:
        return self._prompt_fields + ([self.options.id_field] if self.options.id_field else [])

    def get_explicit_id(self, fields: JsonObject) -> str | None:
        """Return the id in `fields`. Raise UsageError if `options.id_field` is set but blank."""
        for name in self._id_fields:
            if not is_blank(value := lookup_field(name, fields)):
                return jsonio.to_text(value)
        if self.options.id_field:
            raise UsageError(f"the id field {self.options.id_field!r} is missing or empty")
        return None

    def is_empty(self, content: RowContent) -> bool:
        """Whether the row has no prompt. A JSON row that lacks a field is invalid, not empty."""
        for name in self._prompt_fields:
            if not is_blank(lookup_field(name, content.fields)):
                return False
            if self.input_kind in ("jsonl", "results") and not _has_field(name, content.fields):
                return False
        return not content.images and not self.has_row_messages(content.fields)

    def has_row_messages(self, fields: JsonObject) -> bool:
        is_json = self.input_kind == "jsonl"
        return is_json and (_is_openai_row(fields) or lookup_field("messages", fields) is not None)

    def build_request(self, content: RowContent) -> Request:
        fields, files, images = content
        messages = []
        if self.has_row_messages(fields):
            if _is_openai_row(fields):
                return self._build_request_from_body(fields["body"])
            messages += validate_messages(lookup_field("messages", fields))
        messages += self.prompt_builder.build_messages(self.render_prompt(fields), files, images)
        if not messages:
            raise UsageError(_MISSING_PROMPT_MESSAGE, code=ErrorCode.MISSING_FIELD)
        system = self.resolve_system_prompt(fields)
        return self._base_request.with_messages(*messages)._replace(system=system)

    def has_only_text(self, content: RowContent) -> bool:
        """Whether `build_text_request` builds the row's request from its rendered prompt."""
        if content.images or content.files or self.options.system_template:
            return False
        has_row_system = self.resolve_system_prompt(content.fields) is not self._base_request.system
        return not has_row_system and not self.has_row_messages(content.fields)

    def build_text_request(self, text: str) -> Request:
        return self._base_request.with_messages(*self.prompt_builder.build_messages(text))

    def render_prompt(self, fields: JsonObject) -> str:
        text = self._template.render_text(fields) if self._template else ""
        if self.appends_input:
            return join_paragraphs(text, fields["input"])
        if self._template:
            return text
        prompt = lookup_field("prompt", fields)
        if prompt is None and not self.has_row_messages(fields) and not self._file_fields:
            raise UsageError(_MISSING_PROMPT_MESSAGE, code=ErrorCode.MISSING_FIELD)
        return "" if prompt is None else jsonio.to_text(prompt)

    def resolve_system_prompt(self, fields: JsonObject) -> str | None:
        is_overridden = self._template is not None or self.options.is_system_explicit
        uses_row_system = self.input_kind == "jsonl" and not is_overridden
        if uses_row_system and not is_blank(row_system := lookup_field("system", fields)):
            return jsonio.to_text(row_system)
        template = self.options.system_template
        if template and template.can_resolve_any(fields):
            return template.render_partial(fields)
        return self._base_request.system

    def _get_text_fields(self) -> list[str]:
        if self.input_kind in _TEXT_INPUT_KINDS:
            return ["input"]
        if self._template is None:
            return [] if self._file_fields else ["prompt"]
        if self._template.unbound_names or self._file_fields:
            return list(self._template.unbound_names)
        if not self._template.placeholder_names:
            raise UsageError("the template has no placeholder, so all requests would be identical")
        return list(self._template.placeholder_names)

    def _build_request_from_body(self, body: JsonObject) -> Request:
        """Convert the body of an OpenAI batch row. Explicitly set options override its fields."""
        if self._template:
            raise UsageError('a row with a request "body" cannot be used with a template')
        body = {name: value for name, value in body.items() if not name.startswith("stream")}
        if not body.get("messages"):
            raise UsageError('"body" has no "messages"', "Bodies are Chat Completions requests.")
        messages = validate_messages(body.pop("messages"))
        if self._base_request.system:
            messages = [message for message in messages if message["role"] not in SYSTEM_ROLES]
        overrides = self._pop_translated_fields(body)
        extra = body | dict(self._base_request.extra)
        messages = [*messages, *self.prompt_builder.build_messages("")]
        return self._base_request.with_messages(*messages)._replace(**overrides, extra=extra)

    def _pop_translated_fields(self, body: JsonObject) -> JsonObject:
        model = body.pop("model", None)
        overrides = {"model": model} if model and not self.options.is_model_explicit else {}
        if "max_completion_tokens" in body:
            body["max_tokens"] = body.pop("max_completion_tokens")
        for name in _OUTPUT_FIELDS + _TOOL_FIELDS:
            is_unset = getattr(self._base_request, name) == Request._field_defaults[name]
            if (value := body.pop(name, None)) is not None and is_unset:
                overrides[name] = value
        return overrides


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _has_field(name: str, fields: JsonObject) -> bool:
    """Whether the field `name` exists. A top-level field counts even if it is null."""
    is_top_level = lookup_field(name, dict.fromkeys(fields, True)) is not None
    return is_top_level or lookup_field(name, fields) is not None


def _is_openai_row(fields: JsonObject) -> bool:
    return "custom_id" in fields and isinstance(fields.get("body"), dict)

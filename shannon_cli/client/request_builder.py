"""Turns the settings into the base request and the validator of its responses.

Every file that a setting names is read here, so that an error occurs before anything is sent.
"""

import os
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from shannon_cli.attachments import loader, text_files
from shannon_cli.attachments.encoding import resolve_codec_name
from shannon_cli.attachments.loader import ReadOptions
from shannon_cli.client.session import Session
from shannon_cli.config.loader import Settings
from shannon_cli.config.value_types import SCHEMA
from shannon_cli.core import jsonio, limits
from shannon_cli.core.errors import UsageError, add_error_location
from shannon_cli.core.interfaces import ToolExecutor
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import Message, validate_messages
from shannon_cli.core.request import Request
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.prompts.builder import PromptBuilder
from shannon_cli.prompts.template import Template
from shannon_cli.system.files import is_special_file

if TYPE_CHECKING:
    from shannon_cli.prompts.validators import OutputValidator

_RESERVED_BODY_FIELDS = {"stream", "messages", "input"}


class RequestBuilder:
    """Everything that the settings specify, except the model and the tools."""

    def __init__(
        self, session: Session, files: Sequence[str], output_paths: Collection[str]
    ) -> None:
        """Attach `files`. A directory or a pattern among them never matches `output_paths`."""
        self._settings = settings = session.settings
        request = settings.request
        if reserved_fields := request.body_fields.keys() & _RESERVED_BODY_FIELDS:
            raise UsageError(f"--set cannot change {min(reserved_fields)}, which shannon builds")
        self._response_format, self._output_validator = resolve_response_format(settings)
        self._system = _read_text_setting(settings, "system", request.system, request.system_file)
        self._template = _load_template(settings)
        self.system_template = Template(self._system or "", request.variables)
        has_file_template = len(files) < len(settings.attachments.names)
        has_template = self._template or self.system_template.placeholder_names or has_file_template
        if settings.is_explicit("var") and not has_template:
            raise UsageError("--var fills a template, but there is no --template")
        self._messages = _load_messages(request.messages_file)
        options, print_notice = build_read_options(settings), session.frontend.print_notice
        self._attachments = loader.read_attachments(files, options, print_notice, output_paths)

    def create_prompt_builder(self, model: str, tools: Sequence[JsonObject]) -> PromptBuilder:
        request = self._settings.request
        system = self._system
        if self.system_template.can_resolve_any({}):
            system = self.system_template.render_partial({})
        base_request = Request(
            model=model,
            messages=self._messages,
            system=system,
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            reasoning_effort=request.reasoning_effort,
            web_search=request.web_search,
            tools=tools or (),
            tool_choice=_parse_tool_choice(self._settings.tools.tool_choice, tools),
            response_format=self._response_format,
            extra=request.body_fields,
        )
        return PromptBuilder(base_request, self._template, self._attachments)

    def create_validator(self, tool_executor: ToolExecutor | None) -> ResponseValidator:
        allow_truncated = self._settings.validation.allow_truncated
        return ResponseValidator(allow_truncated, self._output_validator, tool_executor)


def build_read_options(settings: Settings) -> ReadOptions:
    group = settings.attachments
    encoding = None if group.encoding is None else resolve_codec_name(group.encoding)
    is_split = settings.prompt.split_tokens is not None
    max_bytes = limits.MAX_BATCH_INPUT_BYTES if is_split else limits.MAX_INPUT_BYTES
    return ReadOptions(encoding, group.readable, group.pages_as_images, group.exclude, max_bytes)


def resolve_response_format(
    settings: Settings,
) -> tuple[JsonObject | None, "OutputValidator | None"]:
    """Return the `response_format` of the request, and the local validator of the answer."""
    group = settings.validation
    if group.schema is None and not group.json_answer and not group.extract:
        return None, None
    from shannon_cli.prompts.validators import CodeBlockValidator, JsonValidator

    if group.extract:
        return None, CodeBlockValidator()
    if group.schema is None:
        return {"type": "json_object"}, JsonValidator(None)
    with add_error_location("--schema"):
        spec = _load_schema(group.schema, settings.is_argument("schema"))
        return {"type": "json_schema", "json_schema": spec}, JsonValidator(spec["schema"])


def require_distinct_paths(**paths_by_role: str | None) -> None:
    """Raise UsageError if two roles name one file, since one would overwrite the other."""
    roles: dict[str, str] = {}
    for role, path in paths_by_role.items():
        if not path or path == "-" or is_special_file(path):
            continue
        other_role = roles.setdefault(os.path.normcase(os.path.realpath(path)), role)
        if other_role != role:
            role_names = f"{other_role} and {role}".replace("_", " ")
            raise UsageError(f"{path} is used as both {role_names}")


def list_input_paths(settings: Settings) -> list[str | None]:
    request, tools = settings.request, settings.tools
    paths = [request.system_file, request.template_file, request.messages_file]
    paths.append(settings.validation.schema)
    return [*settings.attachments.names, *tools.definition_files, *tools.mcp_files, *paths]


def _load_schema(schema: str, is_argument: bool) -> JsonObject:
    from shannon_cli.prompts.schema import from_json, from_short_form

    if SCHEMA.is_path(schema) or (is_argument and os.path.isfile(schema)):
        return from_json(text_files.read_json_file(schema))
    if schema.lstrip().startswith("{"):
        return from_json(jsonio.parse_user_json(schema))
    return from_short_form(schema)


def _load_template(settings: Settings) -> Template | None:
    request = settings.request
    text = _read_text_setting(settings, "template", request.template, request.template_file)
    if request.template_file and text:
        text = text.replace("\r\n", "\n").removesuffix("\n")
    if text and text.strip():
        return Template(text, request.variables)
    if settings.is_argument("template"):
        raise UsageError("the template is empty")
    return None


def _read_text_setting(
    settings: Settings, key: str, text: str | None, path: str | None
) -> str | None:
    """Return the setting `key`, which is given either as `text` or as the file `path`."""
    if path:
        content = text_files.read_text_file(path, settings.attachments.encoding)
        if not content.strip():
            raise UsageError(f"{path} is empty (--{key}-file)")
        return content
    if text and len(text.split()) == 1 and settings.is_argument(key) and os.path.isfile(text):
        raise UsageError(f"--{key} takes text, but {text} is a file", f"Use --{key}-file {text}")
    return text


def _load_messages(path: str | None) -> list[Message]:
    if path is None:
        return []
    content = text_files.read_json_file(path)
    with add_error_location(path):
        return validate_messages(content)


def _parse_tool_choice(choice: str | None, tools: Sequence[JsonObject]) -> str | JsonObject | None:
    if choice is None or choice in ("auto", "none", "required"):
        return choice
    if choice not in (tool["function"]["name"] for tool in tools if "function" in tool):
        raise UsageError("--tool-choice must be auto, none, required or the name of a tool")
    return {"type": "function", "function": {"name": choice}}

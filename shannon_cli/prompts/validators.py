"""Output validators, which extract and validate JSON or a code block in a complete response.

The message of a retryable error is sent to the model in the correction prompt.
"""

import re
from typing import Protocol

from shannon_cli.core import jsonio
from shannon_cli.core.errors import InvalidResponseError, ShannonError, truncate_for_display
from shannon_cli.core.events import ValidatedOutput
from shannon_cli.core.json_schema import SchemaValidator
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.prompts import code_blocks


class OutputValidator(Protocol):
    is_json: bool

    def validate_output(self, text: str) -> ValidatedOutput:
        """Return the requested part of `text`, or raise InvalidResponseError."""


class CodeBlockValidator:
    is_json = False

    def validate_output(self, text: str) -> ValidatedOutput:
        try:
            block = code_blocks.find_first_block(text)
        except code_blocks.AmbiguousFenceError:
            message = "the end of the code block is ambiguous because it contains other fences"
            raise InvalidResponseError(message, "Request a four-backtick fence.") from None
        if block is None or not block.code.strip():
            excerpt = truncate_for_display(text, 200)
            raise InvalidResponseError(f"the response has no code block: {excerpt}")
        return ValidatedOutput(block.code)


class JsonValidator:
    """Requires JSON that conforms to `schema`, or any JSON object if `schema` is None."""

    is_json = True

    def __init__(self, schema: JsonObject | None) -> None:
        self.schema = schema
        self._validator = None if schema is None else SchemaValidator(schema)

    def validate_output(self, text: str) -> ValidatedOutput:
        validated_output = parse_json(text)
        if self._validator is None:
            if not isinstance(validated_output.data, dict):
                raise _make_retryable_error("is not a JSON object")
        elif validation_error := self._validator.find_error(validated_output.data):
            raise _make_retryable_error(f"fails schema validation {validation_error}")
        return validated_output


def parse_json(text: str) -> ValidatedOutput:
    text = _strip_code_fence(text).strip()
    try:
        return ValidatedOutput(text, is_json=True, data=jsonio.loads(text))
    except ValueError as error:
        excerpt = truncate_for_display(text, 120)
        raise _make_retryable_error(f"is not JSON ({error}): {excerpt}") from None


def _strip_code_fence(text: str) -> str:
    """Return the only code block in `text`, unless the surrounding text may also contain JSON."""
    try:
        block = code_blocks.find_first_block(text)
    except code_blocks.AmbiguousFenceError:
        return text
    if block is None or code_blocks.has_fence(block.surrounding_text):
        return text
    if _can_contain_json(block.surrounding_text, block_content=block.code.lstrip()):
        return text
    return block.code


def _can_contain_json(surrounding_text: str, block_content: str) -> bool:
    if block_content.startswith("{"):
        return re.search(r"""\{\s*["'}]""", surrounding_text) is not None
    if block_content.startswith("["):
        return "[" in surrounding_text
    return bool(surrounding_text.strip())


def _make_retryable_error(reason: str) -> ShannonError:
    return InvalidResponseError(f"the response {reason}", is_retryable=True)

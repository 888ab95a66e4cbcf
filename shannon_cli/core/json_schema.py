"""JSON Schema validation, without network access."""

from typing import Any

from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError, truncate_for_display


class SchemaValidator:
    def __init__(self, schema: Any) -> None:
        import jsonschema_rs

        if not isinstance(schema, dict):
            raise UsageError("a schema must be a JSON object")
        try:
            self._validator = jsonschema_rs.validator_for(
                schema, retriever=_reject_remote_reference, validate_formats=True
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            reason = truncate_for_display(getattr(error, "message", error))
            raise UsageError(f"invalid JSON Schema: {reason}") from None

    def find_error(self, value: Any) -> str | None:
        """Return "at PATH: REASON" for the first violation in `value`, or None if it is valid."""
        try:
            self._validator.validate(value)
        except ValueError as error:
            path = "".join(map(_format_path_segment, getattr(error, "instance_path", ())))
            reason = jsonio.repair_surrogates(getattr(error, "message", str(error)))
            if len(reason) >= 400:  # the value comes first, and the violated constraint last
                reason = f"{reason[:150]} ... {reason[-200:]}"
            return f"at ${truncate_for_display(path, 200)}: {truncate_for_display(reason)}"
        return None


def _format_path_segment(segment: str | int) -> str:
    return f"[{segment}]" if isinstance(segment, int) else f".{segment}"


def _reject_remote_reference(uri: str) -> Any:
    raise ValueError("external $ref targets are not fetched")

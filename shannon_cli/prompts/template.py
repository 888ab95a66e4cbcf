"""Templates. Each {{name}} is substituted in one pass, so braces in a value are not expanded."""

import re
from collections.abc import Mapping
from typing import Any

from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, UsageError, truncate_for_display
from shannon_cli.core.fields import lookup_field, normalize_name

# A name cannot contain quotes, so that JSON in a template is not parsed as a placeholder.
_PLACEHOLDER_PATTERN = re.compile(r'(?<!\\)\{\{ *+([^{}"\s][^{}"\n]{0,199}+)\}\}')


class Template:
    def __init__(self, text: str, variables: Mapping[str, Any]) -> None:
        segments = _PLACEHOLDER_PATTERN.split(text)  # alternating literals and names
        self._prefix, *literals = [segment.replace("\\{{", "{{") for segment in segments[0::2]]
        self._variables = dict(variables)
        self.placeholder_names = [name.strip() for name in segments[1::2]]
        self._placeholders = list(zip(self.placeholder_names, literals, strict=True))
        # The placeholders whose values must come from a row or from the input.
        self.unbound_names = _find_missing_names(self.placeholder_names, self._variables)

    def has_placeholder(self, name: str) -> bool:
        return name in map(normalize_name, self.placeholder_names)

    def render_text(self, fields: Mapping[str, Any]) -> str:
        rendered = self._prefix
        for name, text_after in self._placeholders:
            rendered += self._resolve_placeholder(name, fields) + text_after
        return rendered

    def can_resolve_any(self, fields: Mapping[str, Any]) -> bool:
        if self.unbound_names != self.placeholder_names:
            return True
        return any(lookup_field(name, fields) is not None for name in self.placeholder_names)

    def render_partial(self, fields: Mapping[str, Any]) -> str:
        """Substitute the placeholders that have a value, and leave the others unexpanded."""
        missing_names = _find_missing_names(self.unbound_names, fields)
        return self.render_text({**fields, **{name: "{{" + name + "}}" for name in missing_names}})

    def _resolve_placeholder(self, name: str, fields: Mapping[str, Any]) -> str:
        value = lookup_field(name, fields)
        if value is None:
            value = lookup_field(name, self._variables)
        if value is not None:
            return jsonio.to_text(value)
        available_fields = ", ".join(field for field in fields if fields[field] is not None)
        raise UsageError(
            f"no value for {{{{{name}}}}} in the template",
            f"Available fields: {truncate_for_display(available_fields) or 'none'}.",
            code=ErrorCode.MISSING_TEMPLATE_VALUE,
        )


def _find_missing_names(names: list[str], fields: Mapping[str, Any]) -> list[str]:
    return [name for name in names if lookup_field(name, fields) is None]

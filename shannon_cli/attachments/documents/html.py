"""Converts HTML to Markdown."""

import re

from shannon_cli.core.errors import UsageError, truncate_for_display

_HTML_START_PATTERN = re.compile(
    rb"\s*+(?:<\?xml[^>]*>\s*+)?(?:<!--.*?-->\s*+)*+<(?:!doctype\s+html|html|head|body)\b",
    re.IGNORECASE | re.DOTALL,
)


def convert_html_to_markdown(utf8: bytes, name: str) -> bytes:
    """Omit scripts, styles and navigation. Input that is not HTML is returned unchanged."""
    has_html_extension = re.search(r"\.x?html?(\.gz)?$", name, re.IGNORECASE)
    if not has_html_extension and not _HTML_START_PATTERN.match(utf8):
        return utf8
    import html_to_markdown

    options = html_to_markdown.ConversionOptions(
        compact_tables=True,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        hidden_content="reachable",  # such as an inactive tab or a collapsed section
        # Some frameworks wrap the entire page in one form.
        preprocessing=html_to_markdown.PreprocessingOptions(remove_forms=False),
    )
    try:
        result = html_to_markdown.convert(utf8.decode(), options)
    except (html_to_markdown.ConversionError, RuntimeError, ValueError) as error:
        raise UsageError(f"{name} is invalid HTML ({truncate_for_display(error, 200)})") from None
    if result.warnings:  # content was dropped, for example because it is nested too deeply
        reason = truncate_for_display(result.warnings[0].message, 200)
        raise UsageError(f"cannot convert all of {name} to Markdown ({reason})")
    if not result.content or result.content.isspace():
        raise UsageError(f"{name} has no text outside scripts and navigation (--readable)")
    return result.content.encode()

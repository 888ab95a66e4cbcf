"""Human-readable formatting of tables and conversation messages."""

from collections.abc import Collection, Sequence

from shannon_cli.core.messages import Message, get_content_parts


def format_table(rows: Sequence[Sequence[str]], numeric_columns: Collection[int] = ()) -> str:
    """Pad `rows` into columns. Those whose index is in `numeric_columns` are right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = []
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            cells.append(cell.rjust(width) if column in numeric_columns else cell.ljust(width))
        lines.append("  ".join(cells).rstrip() + "\n")
    return "".join(lines)


def format_message(message: Message, annotation: str | None = None) -> str:
    heading = [message["role"]]
    if "tool_call_id" in message:
        heading.append(message["tool_call_id"])
    if annotation:
        heading.append(f"({annotation})")
    lines = [f"[{' '.join(heading)}]"]
    lines += [part.get("text", f"({part['type']})") for part in get_content_parts(message)]
    for call in message.get("tool_calls") or ():
        lines.append(f"{call['id']}: {call['function']['name']} {call['function']['arguments']}")
    return "\n".join(lines).rstrip("\n") + "\n"

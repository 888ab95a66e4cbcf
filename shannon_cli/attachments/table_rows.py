"""A row of a worksheet or a CSV file."""

Row = tuple[int, list[str]]  # the 1-based row or line number, and the cells


def has_content(cells: list[str]) -> bool:
    return bool("".join(cells).strip())

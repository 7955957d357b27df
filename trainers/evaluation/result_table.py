"""The result table that `probe` and `compare` share."""

import re
from collections.abc import Mapping, Sequence


class ResultTable:
    """Each of `rows` maps column headings to values. A column whose values are all None is omitted."""

    def __init__(self, rows: Sequence[Mapping[str, object]]) -> None:
        headings = [heading for heading in rows[0] if any(row[heading] is not None for row in rows)]
        self.lines = [headings, *([_format_cell(row[heading]) for heading in headings] for row in rows)]

    def to_markdown(self) -> str:
        headings, *rows = self.lines
        is_numeric = re.compile(r"[\d.,]+").fullmatch
        alignments = ["--:" if is_numeric("".join(column)) else "---" for column in zip(*rows, strict=True)]
        return "\n".join(f"| {' | '.join(line)} |" for line in (headings, alignments, *rows))

    def to_text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in self.lines)


def _format_cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_cell, value))
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)

"""Reading CSV tables as scripts and spreadsheets write them, for label files, tracks and ground truth."""

import codecs
import csv
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from synth.importing.raw_annotations import LabelFileError

DELIMITERS = ";\t|,"  # the comma is last: with any other delimiter, it is a decimal separator
SNIFF_CHARACTERS = 8192
MAX_ROW_CHARACTERS = 100_000
_CP1252_FALLBACK = "herdsynth.cp1252"  # a codec error handler


def _decode_as_cp1252(error: UnicodeError) -> tuple[str, int]:
    """Decode the bytes that are invalid UTF-8 in the encoding of Excel's plain CSV."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


codecs.register_error(_CP1252_FALLBACK, _decode_as_cp1252)


def iter_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each row, except empty rows and comments."""
    with path.open(encoding="utf-8-sig", errors=_CP1252_FALLBACK) as file:
        sample = file.read(SNIFF_CHARACTERS)
        if "\0" in sample:
            raise LabelFileError(path, None, 'not UTF-8 text (in a spreadsheet, save as "CSV UTF-8")')
        sample = re.sub(
            r'(?m)(?<![^,;|\s])"(?:[^"\n]|"")*("|$)', "0", sample
        )  # quoted text can contain any delimiter
        lines = [line for line in sample.splitlines() if re.search(r"\d", line) and line[0] != "#"]
        lines = lines or sample.strip().splitlines()
        frequent = (char for char in DELIMITERS if 2 * sum(char in line for line in lines) > len(lines))
        delimiter = next(frequent, " ")
        file.seek(0)
        bounded_lines = iter(lambda: file.readline(MAX_ROW_CHARACTERS), "")
        reader = csv.reader(bounded_lines, delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                # A row that starts with a cell such as `#3 gate` or `#N/A` is data.
                comment_prefixes = "# " if any(cells[1:]) else ("#", "sep=")
                if any(cells) and not delimiter.join(cells).startswith(comment_prefixes):
                    yield reader.line_num, cells
        except csv.Error as error:
            raise LabelFileError(path, reader.line_num, f"invalid CSV ({error})") from None


def parse_cell_number(cell: str) -> float | None:
    try:
        number = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def find_columns(header: Sequence[str], aliases: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Return each column's index, by the first of its aliases in `header`, ignoring case and punctuation."""
    names = [re.sub(r"[\W_]", "", cell).casefold() for cell in header]
    matches = {column: [alias for alias in options if alias in names] for column, options in aliases.items()}
    return {column: names.index(options[0]) for column, options in matches.items() if options}

"""A user's CSV or TSV file, whose `text` column marks the pair inline."""

import csv
import itertools
import re
from collections.abc import Iterator

from depmask.errors import UserError
from depmask.finetune.data.examples import Example, Record, attempt
from depmask.finetune.data.source import Source
from depmask.finetune.data.words import example_from_markers

_COLUMNS = ("text", "label", "id", "e1_type", "e2_type", "doc_id", "domain")
_SYNONYMS = {"sentence": "text", "relation": "label"}
_DELIMITERS = "\t;,|"
_TITLE_ROWS = 20


def parse_header(line: str) -> tuple[str, list[str]] | None:
    """The delimiter and the column names, if `line` is a header."""
    for delimiter in _DELIMITERS:
        cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])
        names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
        names = [name if _SYNONYMS.get(name) in names else _SYNONYMS.get(name, name) for name in names]
        if "text" in names:
            return delimiter, names
    return None


def read_table(source: Source) -> Iterator[Record]:
    lines = iter(source)
    for number, line in itertools.islice(lines, _TITLE_ROWS):
        if header := parse_header(line):
            delimiter, names = header
            if twice := [name for name in _COLUMNS if names.count(name) > 1]:
                raise UserError(f"{source.place(number)}: two columns are called {twice[0]!r}; rename one")
            break
    else:
        raise UserError(f"{source.name}: no header with a `text` column; start the file with the line: text,label")
    filled = ((number, cells) for number, cells in _rows(source, lines, delimiter) if "".join(cells).strip())
    for count, (number, cells) in enumerate(filled, 1):
        row = {name: cell.strip() for name, cell in zip(names, cells, strict=False)}
        yield attempt(_example, row, cells[len(names) :], id=row.get("id") or str(count), place=source.place(number))


def _rows(source: Source, lines: Iterator[tuple[int, str]], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its first line."""
    reread: list[tuple[int, str]] = []
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while numbered := (reread.pop(0) if reread else next(lines, None)):
            taken.append(numbered)
            yield numbered[1]

    while True:
        taken.clear()
        try:
            cells = next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True), None)
        except csv.Error as error:
            if delimiter != "\t":
                raise UserError(
                    f"{source.place(taken[0][0])}: {error}; put the cell in quotes, and double each quote inside it"
                ) from None
            # Spreadsheets quote a TSV's cells, and scripts do not: there a sentence may just begin with a quote.
            cells = taken[0][1].rstrip("\r\n").split("\t")
            reread[:0] = taken[1:]
        if cells is None:
            return
        yield taken[0][0], cells


def _example(row: dict[str, str], surplus: list[str], *, id: str, place: str) -> Example:
    if "".join(surplus).strip():
        raise ValueError("the row has more cells than the header; put quotes around a text that holds the delimiter")
    fields = {name: row.get(name) or None for name in ("label", "doc_id", "domain")}
    types = [row.get("e1_type") or None, row.get("e2_type") or None]
    return example_from_markers(row.get("text", ""), types, id=id, place=place, **fields)

"""Tables in text, whatever separates their cells."""

import codecs
import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .errors import EmberlineError
from .table_cells import Cells, unreadable
from .table_columns import Naming
from .table_header import HEAD_ROWS, Header, check_header, find_header

_HEAD_BYTES = 1 << 18
# A line, or several where a quoted cell holds a short text with line breaks, as a wrapped header does.
_RECORD = re.compile(rb'(?=.)(?:(?<![^,;\t|\n\xbf])"[^"]{0,200}"|[^\r\n])*+(?:\r\n?|\n|$)', re.DOTALL)
_SPACES = " "
_DELIMITERS = ("\t", ";", ",", "|", _SPACES)
_COMMENTS = "#%"


def read_text(path: Path, naming: Naming) -> Cells:
    with path.open("rb") as file:
        head = _RECORD.findall(file.read(_HEAD_BYTES))[:HEAD_ROWS]
        lines = [line.decode("utf-8-sig", "replace") for line in head]
        if any("\0" in line for line in lines):
            raise EmberlineError(f"{path} is not UTF-8 text. Save it as CSV (UTF-8), Parquet, .xlsx or .mat.")
        headers = {delimiter: find_header(_split(lines, delimiter), naming) for delimiter in _DELIMITERS}
        # The right delimiter reveals the most columns. Spaces also split titles, so they lose a tie.
        delimiter = max(
            headers, key=lambda key: (len(headers[key].columns), key != _SPACES, headers[key].width)
        )
        header = headers[delimiter]
        check_header(str(path), header, naming)
        file.seek(sum(map(len, head[: header.first_row])))
        if not file.peek(1):
            return Cells.from_rows(header, [])
        if delimiter == _SPACES:
            tabbed = b"\n".join(b"\t".join(row.split()) for row in file)
            return _read_body(path, pa.BufferReader(tabbed + b"\n"), "\t", header)
        return _read_body(path, file, delimiter, header)


def _split(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    if delimiter == _SPACES:
        return [line.lstrip(_COMMENTS + " ").split() for line in lines]
    # Line by line, so that a stray quote in a title cannot swallow the header.
    unbroken = (" ".join(line[: csv.field_size_limit()].splitlines()) for line in lines)
    return [next(csv.reader([line], delimiter=delimiter), []) for line in unbroken]


def _read_body(path: Path, file: IO[bytes], delimiter: str, header: Header) -> Cells:
    """Arrow reads the rows that have as many cells as the header, and hands over the others."""
    names = [str(index) for index in range(len(header.cells))]
    wanted = {role: names[column.index] for role, column in header.columns.items()}
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number] = row.text
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.TransformInputStream(pa.input_stream(file, None), lambda data: decode(bytes(data)).encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=list(set(wanted.values())),
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        raise unreadable(path, "a table in text", error) from error
    regular = np.delete(np.arange(1, len(table) + len(ragged) + 1), np.array(list(ragged), int) - 1)
    ragged = {number: line for number, line in ragged.items() if not line.startswith(tuple(_COMMENTS))}
    rows = _split(list(ragged.values()), delimiter)
    for number, row in zip(ragged, rows, strict=True):
        if any(cell.strip() for cell in row[len(names) :]):
            raise EmberlineError(
                f"{path}, line {header.first_row + number}: {len(row)} cells, but {len(names)} columns. "
                "Give every column a name, and with decimal commas separate the cells by semicolons."
            )
    rest = Cells.from_rows(header, rows).values
    values = {
        role: pa.chunked_array([*table[name].chunks, *rest[role].chunks], pa.string())
        for role, name in wanted.items()
    }
    lines = header.first_row + np.concatenate([regular, np.array(list(ragged), int)])
    return Cells(header.columns, values, lines, semicolons=delimiter == ";")

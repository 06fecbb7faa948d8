"""The cells of a table, from each file format. Only the columns that have a role are read."""

import csv
import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .errors import EmberlineError
from .export import METADATA_KEY
from .table_columns import Column, Naming, check, listed, recognise
from .table_header import HEAD_ROWS, Header, check_header, find_header

MAX_BYTES = 2 << 30
"""The most that a table may take once it is unpacked."""

_HEAD_BYTES = 1 << 18
_SPACES = " "
_DELIMITERS = ("\t", ";", ",", "|", _SPACES)


@dataclass
class Cells:
    """Columns by their role, as text or as numbers."""

    columns: dict[str, Column]
    values: dict[str, pa.ChunkedArray]
    lines: np.ndarray
    """Each row's number in the file, for messages."""
    stated: dict[str, Any] = field(default_factory=dict)
    """The `unit` and `fps` that the file gives beside its columns."""
    semicolons: bool = False


def read_cells(path: Path, naming: Naming) -> Cells:
    _check_size(path, path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, naming)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return _read_workbook(path, naming)
    return _read_matlab(path, naming) if suffix == ".mat" else _read_text(path, naming)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise EmberlineError(
            f"{path} holds more than the limit of {MAX_BYTES >> 30} GB for a table. Split it."
        )


def _unreadable(path: Path, kind: str, error: Exception) -> EmberlineError:
    reason = " ".join(str(error).split())[:120]
    return EmberlineError(f"{path} is damaged or is not {kind} ({reason}). Save it again.")


def _split(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    if delimiter == _SPACES:
        return [line.lstrip("#% ").split() for line in lines]
    # Line by line, so that a stray quote in a title cannot swallow the header.
    return [next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), []) for line in lines]


def _read_text(path: Path, naming: Naming) -> Cells:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).splitlines(keepends=True)[:HEAD_ROWS]
    lines = [line.decode("utf-8-sig", "replace").rstrip("\r\n") for line in head]
    if any("\0" in line for line in lines):
        raise EmberlineError(f"{path} is not UTF-8 text. Save it as CSV (UTF-8), Parquet, .xlsx or .mat.")
    readings = {delimiter: find_header(_split(lines, delimiter), naming) for delimiter in _DELIMITERS}
    delimiter = max(
        readings, key=lambda key: (len(readings[key].columns), key != _SPACES, readings[key].merit)
    )
    header = readings[delimiter]
    check_header(str(path), header, naming)
    with path.open("rb") as file:
        file.seek(sum(map(len, head[: header.first_row])))
        if not file.peek(1):
            return _from_rows(header, [])
        if delimiter == _SPACES:
            return _read_body(
                path, io.BytesIO(b"\n".join(b"\t".join(row.split()) for row in file)), "\t", header
            )
        return _read_body(path, file, delimiter, header)


def _read_body(path: Path, file: Any, delimiter: str, header: Header) -> Cells:
    """Arrow reads the rows that have as many cells as the header, and hands over the rest."""
    names = [str(index) for index in range(len(header.cells))]
    wanted = {role: names[column.index] for role, column in header.columns.items()}
    ragged: dict[int, str] = {}

    def keep(row: Any) -> str:
        ragged[row.number] = row.text
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=keep,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=list(set(wanted.values())),
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        raise _unreadable(path, "a table in UTF-8 text", error) from error
    rows = dict(zip(ragged, _split(list(ragged.values()), delimiter), strict=True))
    rows = {number: row for number, row in rows.items() if not ragged[number].startswith(("#", "%"))}
    for number, row in rows.items():
        if any(cell.strip() for cell in row[len(names) :]):
            raise EmberlineError(
                f"{path}, line {header.first_row + number}: {len(row)} cells, but {len(names)} columns. "
                "Give every column a name, and with decimal commas separate the cells by semicolons."
            )
    rest = _from_rows(header, list(rows.values())).values
    regular = np.delete(np.arange(1, len(table) + len(ragged) + 1), np.array(list(ragged), int) - 1)
    return Cells(
        header.columns,
        {role: pa.chunked_array([*table[name].chunks, *rest[role].chunks]) for role, name in wanted.items()},
        header.first_row + np.concatenate([regular, np.array(list(rows), int)]),
        semicolons=delimiter == ";",
    )


def _from_rows(header: Header, rows: Sequence[Sequence[Any]]) -> Cells:
    values = {
        role: pa.chunked_array(
            [[str(row[at.index]) if at.index < len(row) else "" for row in rows]], pa.string()
        )
        for role, at in header.columns.items()
    }
    return Cells(header.columns, values, header.first_row + 1 + np.arange(len(rows)))


def _as_text(rows: Any) -> list[list[str]]:
    return [[str(cell) for cell in row] for row in rows[:HEAD_ROWS]]


def _read_workbook(path: Path, naming: Naming) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(path, sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            if naming.sheet and naming.sheet not in book.sheet_names:
                raise EmberlineError(
                    f"{path} has no sheet {naming.sheet!r}. Choose from {listed(book.sheet_names)}."
                )
            names = [naming.sheet] if naming.sheet else book.sheet_names
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise _unreadable(path, "a workbook", error) from error
    headers = {name: find_header(_as_text(rows), naming) for name, rows in sheets.items()}
    tables = [name for name, header in headers.items() if {"x", "y"} <= header.columns.keys()]
    if len(tables) > 1:
        raise EmberlineError(f"{path} has tables on {listed(tables)}. Choose one with --columns sheet=NAME.")
    name = tables[0] if tables else max(headers, key=lambda name: headers[name].merit)
    check_header(str(path), headers[name], naming)
    return _from_rows(headers[name], sheets[name][headers[name].first_row :])


def _named_columns(path: Path, names: Sequence[str], naming: Naming) -> dict[str, Column]:
    columns = recognise(names, naming)
    check(str(path), names, columns, naming)
    return columns


def _read_parquet(path: Path, naming: Naming) -> Cells:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as file:
            names = file.schema_arrow.names
            columns = _named_columns(path, names, naming)
            _check_size(path, 8 * len(columns) * file.metadata.num_rows)
            table = file.read([names[column.index] for column in columns.values()])
            stated = json.loads((file.schema_arrow.metadata or {}).get(METADATA_KEY, "{}"))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise _unreadable(path, "a Parquet file", error) from error
    values = {role: table[names[column.index]] for role, column in columns.items()}
    return Cells(columns, values, np.arange(1, len(table) + 1), stated)


def _read_matlab(path: Path, naming: Naming) -> Cells:
    from .table_matlab import read_variables

    vectors, stated = read_variables(path)
    if isinstance(vectors, np.ndarray):
        header = find_header(_as_text(vectors), naming)
        check_header(str(path), header, naming)
        columns, arrays = header.columns, list(vectors.T)
    else:
        columns, arrays = _named_columns(path, list(vectors), naming), list(vectors.values())
    if len(lengths := {len(arrays[column.index]) for column in columns.values()}) > 1:
        names = listed([column.name for column in columns.values()])
        raise EmberlineError(f"{path}: {names} differ in length. Save one value of each for every point.")
    values = {role: pa.chunked_array([arrays[column.index]]) for role, column in columns.items()}
    return Cells(columns, values, np.arange(1, lengths.pop() + 1), stated)

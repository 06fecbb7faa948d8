"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .errors import EmberlineError
from .table_columns import Column, Naming, check, is_unit, recognise

HEAD_ROWS = 200
_MOST_HEADER_ROWS = 4  # TrackMate's: a key, two labels and a unit
_NUMBER = re.compile(r"\s*[-+−]?[.,]?\d[\d.,' \xa0\u202f]*(e[-+]?\d+)?\s*", re.IGNORECASE)
_WHOLE = re.compile(r"\s*-?\d+([.,]0*)?\s*")
_FEWEST_MYPTV_COLUMNS = 8  # id, x, y, z, a blob for each of two or more cameras, the error, the frame

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Header:
    cells: Sequence[str]
    columns: dict[str, Column]
    first_row: int
    """Where the data starts, counting from 0."""

    @property
    def merit(self) -> tuple[int, int]:
        """Of several ways to read a file, the one with the greatest merit is right."""
        return len(self.columns), sum(bool(cell.strip()) for cell in self.cells)


def _is_number(cell: str) -> bool:
    return len(cell) < 100 and bool(_NUMBER.fullmatch(cell))


def _is_data(row: Sequence[str]) -> bool:
    numbers = sum(map(_is_number, row))
    return numbers >= 3 and 2 * numbers > sum(bool(cell.strip()) for cell in row)


def _cell(row: Sequence[str], column: Column) -> str:
    return row[column.index] if column.index < len(row) else ""


def find_header(rows: Rows, naming: Naming) -> Header:
    """The row above the data that names the most columns, with the units from the rows below it."""
    start = next((index for index, row in enumerate(rows) if _is_data(row)), len(rows))
    titled = [Header(row, recognise(row, naming), index + 1) for index, row in enumerate(rows[:start])]
    header = max(titled, key=lambda header: len(header.columns), default=Header([], {}, 0))
    if not header.columns:
        header = max(titled, key=lambda header: header.merit, default=header)
    if start < len(rows) and 2 * header.merit[1] <= sum(bool(cell.strip()) for cell in rows[start]):
        bare = _headerless([row for row in rows[start:] if _is_data(row)], start, naming)
        if len(bare.columns) >= len(header.columns):
            return bare
    return _with_units(header, rows) if "x" in header.columns else header


def _with_units(header: Header, rows: Rows) -> Header:
    columns, first_row, labels = header.columns, header.first_row, 1
    for row in rows[first_row:]:
        labels += any(cell.strip() for cell in row)
        if labels > _MOST_HEADER_ROWS or any(_is_number(_cell(row, column)) for column in columns.values()):
            break
        first_row += 1
        for role, column in columns.items():
            if is_unit(_cell(row, column)):
                columns = columns | {role: column.measured_in(_cell(row, column))}
    return replace(header, columns=columns, first_row=first_row)


def _headerless(data: Rows, first_row: int, naming: Naming) -> Header:
    """Columns by the user's numbers, or as MyPTV writes trajectories: id, x, y, z, ..., frame."""
    width = max(index for index, cell in enumerate(data[0]) if cell.strip()) + 1
    whole = [all(_WHOLE.fullmatch(row[index]) for row in data if index < len(row)) for index in range(width)]
    if width >= _FEWEST_MYPTV_COLUMNS and whole[0] and whole[-1] and not whole[1] and not whole[2]:
        myptv = {"particle": "1", "x": "2", "y": "3", "z": "4", "frame": str(width)}
        naming = naming if "x" in naming.columns else replace(naming, columns=myptv | naming.columns)
    cells = [f"column {index + 1}" for index in range(width)]
    return Header(cells, recognise(cells, naming), first_row)


def check_header(name: str, header: Header, naming: Naming) -> None:
    if not header.cells:
        raise EmberlineError(f"{name} is empty. A table needs the columns frame or t, x and y.")
    if not header.columns and header.cells[0] == "column 1":
        raise EmberlineError(
            f"{name} has no header. Add one, or number its columns, as in --columns frame=1,particle=2,x=3,y=4."
        )
    check(name, header.cells, header.columns, naming)

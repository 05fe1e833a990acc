import csv as csvlib
import io
import re
import sqlite3
import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

from toolcrib import InvalidArguments, Plugin

plugin = Plugin()

Cell = str | int | float | None
Csv = Annotated[str, "The table, with the columns' names in its first row."]
Delimiter = Annotated[
    Literal[",", ";", "\t", "|"] | None, "By default, the commonest in the first row."
]

# A leading zero marks a code, and more digits than these would not survive as a number.
INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
csvlib.field_size_limit(2**31 - 1)


@dataclass
class Column:
    name: str
    empty: int
    distinct: int
    commonest: list[Cell]
    least: Cell
    greatest: Cell
    mean: Annotated[float | None, "Only for a column of numbers."]


@dataclass
class Summary:
    rows: int
    columns: list[Column]


@dataclass
class Rows:
    columns: list[str]
    rows: list[list[Cell]]
    truncated: Annotated[bool, "Whether there were more rows than `limit`."]


@plugin.tool(effect="read", idempotent=True)
def describe(csv: Csv, delimiter: Delimiter = None) -> Summary:
    """Summarizes each column of a CSV table."""
    names, columns = read(csv, delimiter)
    return Summary(len(columns[0]), list(map(summarize, names, columns)))


@plugin.tool(effect="read", idempotent=True)
def query(
    csv: Csv,
    sql: Annotated[str, "One SQLite statement. The table is called `data`."],
    delimiter: Delimiter = None,
    limit: Annotated[int, "The most rows to return.", {"minimum": 1, "maximum": 100_000}] = 200,
) -> Rows:
    """Runs SQL on a CSV table. Empty cells are NULL, and columns of numbers are numeric."""
    names, columns = read(csv, delimiter)
    quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in names)
    try:
        database = sqlite3.connect(":memory:")
        database.execute("PRAGMA temp_store = MEMORY")
        database.execute(f"CREATE TABLE data ({quoted})")
        slots = ", ".join("?" * len(names))
        database.executemany(f"INSERT INTO data VALUES ({slots})", zip(*columns, strict=True))
        cursor = database.execute(sql)
        rows = [list(row) for row in cursor.fetchmany(limit + 1)]
    except sqlite3.Error as error:
        raise InvalidArguments(f"{error}. The table `data` has the columns {quoted}") from error
    return Rows([column[0] for column in cursor.description or ()], rows[:limit], len(rows) > limit)


def read(text: str, delimiter: str | None) -> tuple[list[str], list[list[Cell]]]:
    text = text.lstrip("\ufeff\r\n")
    heading = re.sub(r'"[^"]*"', "", text.partition("\n")[0])
    delimiter = delimiter or max(",;\t|", key=heading.count)
    reader = csvlib.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    rows: list[list[str]] = []
    try:
        for row in filter(None, reader):
            if rows and len(row) != len(rows[0]):
                raise csvlib.Error(f"it has {len(row)} cells, and the first row has {len(rows[0])}")
            rows.append([cell.strip() for cell in row])
    except csvlib.Error as error:
        raise InvalidArguments(f"line {reader.line_num} of the table: {error}") from error
    if not rows:
        raise InvalidArguments("the table is empty. Its first row names the columns")
    return rows[0], [typed(column[1:]) for column in zip(*rows, strict=True)]


def typed(cells: tuple[str, ...]) -> list[Cell]:
    for pattern, number in ((INTEGER, int), (DECIMAL, float)):
        if all(pattern.fullmatch(cell) for cell in cells if cell):
            return [number(cell) if cell else None for cell in cells]
    return [cell or None for cell in cells]


def summarize(name: str, cells: list[Cell]) -> Column:
    counts = Counter(cell for cell in cells if cell is not None)
    numbers = [cell for cell in cells if isinstance(cell, int | float)]
    return Column(
        name,
        empty=len(cells) - counts.total(),
        distinct=len(counts),
        commonest=[cell for cell, _ in counts.most_common(3)],
        least=min(counts, default=None),
        greatest=max(counts, default=None),
        mean=statistics.fmean(numbers) if numbers else None,
    )

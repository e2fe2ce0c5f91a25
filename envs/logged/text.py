"""A CSV file in batches. Every value stays text, so that a fault can be named by its column and row."""

import csv
import gzip
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.values import as_number
from gtdsweep.envs.features.columns import is_text

_HEAD_LINES = 50
_MARK = "\ufeff"
_BATCH_VALUES, _FEWEST_ROWS = 60_000, 1000  # larger batches leave the cache, and take twice as long
_TOO_MANY = (
    "has more values than the header has names. If a comma has split a number such as 1,500, remove the "
    "comma. Otherwise give that column a name."
)


def text_batches(path: Path) -> Iterator[pa.Table]:
    """pandas pads short rows and takes any mixture of line ends, which Arrow and DuckDB do not both do."""
    try:
        with _opened(path, "utf-8-sig") as file:
            delimiter, above, header = _header(list(islice(file, _HEAD_LINES)))
            file.seek(0)
            list(islice(file, above))
            names = [name.strip() for name in header]
            while names and not names[-1]:
                names.pop()
            batches = pd.read_csv(
                file, sep=delimiter, names=range(len(header) + 2), index_col=False, dtype=object,
                na_filter=False, skipinitialspace=delimiter == " " or any(n[:1] == " " for n in header[1:]),
                chunksize=max(_BATCH_VALUES // (len(header) + 2), _FEWEST_ROWS), low_memory=False,
                skip_blank_lines=len(names) > 1,  # under one name, an empty line is a blank value
            )  # fmt: skip
            count = 0
            for batch in batches:
                texts = [pa.array(values.to_numpy(), pa.string()) for _, values in batch.items()]
                table = pa.table(texts, names=[*names, *[""] * (len(texts) - len(names))])
                for spare in table.columns[len(names) :]:
                    if not (fits := is_blank(spare)).all():
                        raise InputError(f"Row {count + fits.argmin() + 1} {_TOO_MANY}")
                count += len(table)
                yield table.select(range(len(names)))
    except (UnicodeError, csv.Error, pd.errors.ParserError, OSError, EOFError) as error:
        if "Expected" in str(error):
            raise InputError(f"A row {_TOO_MANY} ({str(error).partition('error: ')[2].strip()})") from None
        cause = "A quotation mark is never closed." if "EOF inside" in str(error) else str(error)
        raise InputError(f"It cannot be read as a CSV file in UTF-8. {cause}") from None


def dialect_of(path: Path) -> tuple[str, str]:
    """Return the byte-order mark, if any, and the delimiter of a file that `text_batches` can read."""
    with _opened(path, "utf-8") as file:
        lines = list(islice(file, _HEAD_LINES))
    return _MARK if "".join(lines).startswith(_MARK) else "", _header(lines)[0]


def _opened(path: Path, encoding: str) -> IO[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding, newline="")


def _header(lines: list[str]) -> tuple[str, int, list[str]]:
    """Return the delimiter, the number of lines before the values, and the header.

    That is the first row if every row fits under it, and otherwise the first with the most words.
    """

    def share(delimiter: str) -> int:
        return sum(delimiter in line.strip(" ") for line in lines)

    def words(row: list[str]) -> int:
        return sum(any(map(str.isalpha, cell)) and as_number(cell) is None for cell in row)

    def split_by(delimiter: str) -> tuple[tuple[bool, int], tuple[str, int, list[str]]]:
        # numpy.savetxt starts its header with "# ".
        rows = csv.reader((line.removeprefix("# ") for line in lines), delimiter=delimiter)
        found = [(delimiter, rows.line_num, row) for row in rows if row] or [(delimiter, 0, [])]
        first, widths = found[0][2], {len(row) for *_, row in found[: _HEAD_LINES // 2]}
        fits = (
            len(first) > 1 and widths == {len(first)} and words(first) > 0 and all(map(str.strip, first[1:]))
        )
        best = found[0] if fits else max(found, key=lambda each: words(each[2]))
        return (fits, share(delimiter) * words(best[2])), best

    delimiters = [each for each in "\t;|," if share(each)]
    delimiters = delimiters or [" " if lines and lines[0].startswith("# ") else ","]
    return max(map(split_by, delimiters), key=lambda each: each[0])[1]


def is_blank(column: pa.ChunkedArray) -> np.ndarray:
    if is_text(column):
        return pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True).to_numpy()
    return pc.is_null(column).to_numpy()


def blank_rows(table: pa.Table) -> np.ndarray:
    blank = np.ones(len(table), dtype=bool)
    for column in table.columns:
        if not (blank := blank & is_blank(column)).any():
            break
    return blank


def without_blank_rows(table: pa.Table) -> pa.Table:
    return table.filter(~blank) if (blank := blank_rows(table)).any() else table

"""Parquet files and workbooks, written out as text so that one reader serves them all."""

from pathlib import Path
from typing import BinaryIO, Literal

import polars as pl
import polars.selectors as cs

from streamsfa_connectors.tables.text import Content

MAX_WORKBOOK_BYTES = 64 << 20  # a sheet is held in memory, at many times its zipped size
_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_CELL_TYPES: tuple[Literal["string", "float"], ...] = ("string", "float")
_NO_DATE = "1899-12-31 "  # what a time of day is dated


def sheet_format(content: Content) -> str | None:
    return {_PARQUET: "Parquet", _ZIP: "xlsx", _OLD_EXCEL: "xls"}.get(content.at(0, 4))


def write_as_text(path: Path, format: str, out: BinaryIO) -> None:
    """Write a table as CSV. Its numbers keep every bit."""
    if format != "Parquet":
        _longest_sheet(path).write_csv(out, include_header=False)
        return
    try:
        table = pl.scan_parquet(path, glob=False).with_columns(
            cs.float().cast(pl.Float64),
            cs.duration().dt.total_microseconds() / 1e6,
            (cs.nested() | cs.binary()).is_null().replace_strict({True: None, False: "nested"}),
        )
        table.sink_csv(out)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"cannot be read as Parquet: {error}") from None


def _longest_sheet(path: Path) -> pl.DataFrame:
    try:
        import fastexcel
    except ImportError:
        raise ValueError("reading a workbook needs: pip install '.[tables]' in a clone") from None
    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise ValueError(f"the workbook is over {MAX_WORKBOOK_BYTES >> 20} MiB: save it as CSV")
    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheet = max(book.sheet_names, key=lambda name: book.load_sheet(name, n_rows=0).total_height)
        texts, numbers = (
            book.load_sheet(sheet, header_row=None, dtypes=dtype).to_polars()
            for dtype in _CELL_TYPES
        )
    except fastexcel.FastExcelError as error:
        raise ValueError(
            f"cannot be read as a workbook; unzip it if it is an archive ({error})"
        ) from None
    # As text, a number comes rounded to nine decimals.
    return pl.select(
        pl.when(number != text.cast(pl.Float64, strict=False))
        .then(number.cast(pl.String))
        .otherwise(text.str.strip_prefix(_NO_DATE))
        for text, number in zip(texts, numbers, strict=True)
    )

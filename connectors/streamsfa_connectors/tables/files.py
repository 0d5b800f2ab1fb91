"""Reading a whole file, or a folder of snapshots, as deliveries."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import polars as pl

from streamsfa_connectors.names import asset_name, legible, natural
from streamsfa_connectors.options import TableOptions
from streamsfa_connectors.records import Delivery
from streamsfa_connectors.tables.inference import infer
from streamsfa_connectors.tables.layout import SETTLED_ROWS, Layout
from streamsfa_connectors.tables.reader import Cursor, Reader
from streamsfa_connectors.tables.sheets import Sheet, sheet_format
from streamsfa_connectors.tables.snapshots import Series
from streamsfa_connectors.tables.spool import Backwards, ByTime
from streamsfa_connectors.tables.text import MAX_LINE_BYTES, Content
from streamsfa_connectors.tables.wav import is_wav, read_wav
from streamsfa_connectors.threads import ahead
from streamsfa_connectors.times.values import UNITS

_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", " ": "spaces", "|": "bar"}
MAX_OPENING_REJECTS = 16  # files that are not snapshots, before a folder is taken to hold none
BLOCKS_AHEAD = 2  # parsed while earlier ones are parted by asset, and used
ROWS_AN_ASSET = 64  # in a batch, over which the cost of making one vanishes
GATHERED_VALUES = 1 << 21  # the most that are held back for that: 16 MiB

# A block's rows, what else was in it, and the share of the file that has been read.
_Parsed = tuple[list[pl.DataFrame], Delivery, float]


class FileReading:
    """An iterable of deliveries, with `progress` from 0 to 1 and a `description` of the input.

    The description is complete once the first delivery has come.
    """

    def __init__(self, path: Path, options: TableOptions, asset: str | None) -> None:
        self.progress = 0.0
        self.description: dict[str, str] = {}
        self._path, self._options, self._asset = path, options, asset

    def __iter__(self) -> Iterator[Delivery]:
        try:
            with ExitStack() as stack:
                yield from self._folder() if self._path.is_dir() else self._file(stack)
        except ValueError as error:
            raise ValueError(f"{legible(self._path)}: {error}") from None
        self.progress = 1.0

    def _folder(self) -> Iterator[Delivery]:
        names = [entry.name for entry in os.scandir(self._path) if entry.is_file()]
        names = sorted((name for name in names if not name.startswith(".")), key=natural)
        self.description = {"format": "a folder of waveform snapshots"}
        asset = self._asset or legible(self._path.resolve().name)
        series, opening = Series(), Delivery()
        for done, name in enumerate(names, 1):
            delivery = series.read(self._path / name, asset, self._options)
            self.progress = done / len(names)
            if series.channels:
                delivery.rejects[:0], opening = opening.rejects, Delivery()
                yield delivery
            elif len(opening.rejects) < MAX_OPENING_REJECTS:
                opening.rejects += delivery.rejects
            else:
                break
        if not series.channels:
            faults = (f"{Path(r.origin).name}: {r.reason}" for r in opening.rejects)
            raise ValueError(next(faults, "the folder holds no files"))

    def _file(self, stack: ExitStack) -> Iterator[Delivery]:
        path, piped = self._path, str(self._path) == "-"
        asset = self._asset or ("stdin" if piped else asset_name(path))
        if piped or not path.is_file():  # a pipe cannot be read twice
            source = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
            copy = _scratch(stack)
            with copy.open("wb") as out:
                shutil.copyfileobj(source, out)
            path = copy
        content = stack.enter_context(closing(Content.open(path)))
        size = os.fstat(content.file.fileno()).st_size
        if is_wav(content):
            self.description = {"format": "WAV"}
            for piece in read_wav(content, asset):
                self.progress = max(self.progress, content.file.tell() / size)
                yield Delivery([piece])
            return
        format, options = sheet_format(content), self._options
        sheet = Sheet(path, format) if format else None
        if sheet and sheet.has_names:
            options = options.model_copy(update={"header": 1})
        layout = infer(sheet.excerpt if sheet else content, options, final=True)
        self.description = _describe(layout, format)
        reader = Reader(legible(self._path), asset, layout, Cursor())
        blocks = _sheet_blocks(reader, sheet) if sheet else _text_blocks(reader, content, size)
        read = self._reordered if layout.step < 0 or layout.tag is not None else self._in_order
        yield from read(reader, _checked(blocks, layout))
        if valueless := [*layout.blank, *sorted(reader.valueless)]:
            yield Delivery(ignored=dict.fromkeys(valueless, "no numbers"))

    def _in_order(self, reader: Reader, blocks: Iterator[_Parsed]) -> Iterator[Delivery]:
        """Read a file as it runs. Of very many assets, one block holds too few rows of each."""
        held: list[pl.DataFrame] = []
        assets = 0  # in the last rows that were handed over

        def hand_over(delivery: Delivery) -> Delivery:
            for _, alike in groupby(held, lambda frame: frame.columns):
                delivery.records += reader.records(pl.concat(alike), delivery)
            held.clear()
            return delivery

        placed = (([*map(reader.place, frames)], found, done) for frames, found, done in blocks)
        for frames, delivery, done in ahead(placed, BLOCKS_AHEAD):
            held += frames
            self.progress = max(self.progress, done)
            rows = sum(frame.height for frame in held)
            if held and rows >= min(ROWS_AN_ASSET * assets, GATHERED_VALUES // held[0].width):
                assets = len(hand_over(delivery).records)
            yield delivery
        if held:
            yield hand_over(Delivery())

    def _reordered(self, reader: Reader, blocks: Iterator[_Parsed]) -> Iterator[Delivery]:
        """Read a file that runs newest first, or that may hold one tag after another."""
        newest_first, long = reader.layout.step < 0, reader.layout.tag is not None
        rows = done = 0
        with TemporaryFile() as first, TemporaryFile() as second:
            backwards, by_time = Backwards(first), ByTime(second)
            for parsed, found, share in blocks:
                for frame in parsed:
                    rows += frame.height
                    if newest_first:
                        backwards.add(frame)
                    else:
                        by_time.add(reader.place(frame))
                self.progress = share / 2
                yield found
            frames = map(reader.place, backwards)
            for frame in frames if long else ():
                by_time.add(frame)
            for frame in by_time if long else frames:
                done += frame.height
                self.progress = (1 + done / rows) / 2
                for records in reader.records(frame, found := Delivery()):
                    yield Delivery([records])
                yield found


def _text_blocks(reader: Reader, content: Content, size: int) -> Iterator[_Parsed]:
    while (frames := reader.parse(content, MAX_LINE_BYTES, True, found := Delivery())) is not None:
        yield frames, found, content.file.tell() / size


def _sheet_blocks(reader: Reader, sheet: Sheet) -> Iterator[_Parsed]:
    for cells in sheet.batches(reader.layout.skip):
        frames = reader.parse_cells(cells, found := Delivery())
        yield frames, found, min(reader.cursor.line / sheet.height, 1.0)


def _checked(blocks: Iterator[_Parsed], layout: Layout) -> Iterator[_Parsed]:
    """Refuse a table once its file has ended, if it was only a small part of that."""
    rows, rejects, example = 0, 0, None
    for frames, found, done in blocks:
        rows += sum(frame.height for frame in frames)
        rejects += len(found.rejects)
        example = example or next(iter(found.rejects), None)
        yield frames, found, done
    guessed = layout.options.header is None and not layout.json_lines
    if guessed and example and rejects > max(2 * rows, SETTLED_ROWS):
        raise ValueError(
            f"only {rows:,} rows fit the table that starts on line {layout.skip + 1}, and "
            f"{rejects:,} do not (line {example.origin.rpartition(':')[2]}: {example.reason}): "
            "give the line of the right header with --header (`header` in a config)"
        )


def read_file(
    path: str | Path, options: TableOptions | None = None, asset: str | None = None
) -> FileReading:
    """Read a table, a file of messages, a WAV file or a folder of snapshots, in constant memory.

    `asset` names the rows of a file that has no asset column; the default is the file's name.
    """
    return FileReading(Path(path), options or TableOptions(), asset and legible(asset))


def _scratch(stack: ExitStack) -> Path:
    return Path(stack.enter_context(TemporaryDirectory())) / "table"


def _describe(layout: Layout, format: str | None) -> dict[str, str]:
    if layout.json_lines:
        found = layout.messages
        facts = {
            "format": "a message on each line",
            "encoding": layout.encoding,
            "date order": found.date_order,
            "time unit": _unit_name(found.ticks),
            "asset field": found.asset_field,
            "channel field": found.channel_field,
        }
        return {name: fact for name, fact in facts.items() if fact}
    clock = layout.clock
    table = {
        "format": format or "text table",
        "encoding": not format and layout.encoding,
        "separator": not format and _SEPARATORS[layout.separator],
        "decimal mark": layout.notation.decimal == "," and "comma",
        "first row": f"line {layout.skip + 1}" + ("" if layout.header else ", with no header"),
        "time column": clock and " + ".join(clock.inputs),
        "zone column": layout.zone,
        "date order": clock and clock.order,
        "time unit": clock and _unit_name(clock.ticks),
        "row order": layout.step < 0 and "newest first",
        "asset column": layout.asset,
        "told apart by": layout.only_sender is None and ", ".join(layout.senders),
        "long format": layout.tag and f"{', '.join(layout.channels)} by {layout.tag}",
    }
    return {name: fact for name, fact in table.items() if fact and isinstance(fact, str)}


def _unit_name(ticks: float | None) -> str | None:
    return next((name for name, unit in UNITS.items() if unit.ticks == ticks), None)

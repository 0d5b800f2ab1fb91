"""Followed files that are edited, converted or taken away: nothing doubled, lost or unsaid."""

import json
import os
import random
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from streamsfa_connectors.tail import feed
from streamsfa_connectors.tail.logs import order, overlap, succession
from tests.files.following import HEADER, Tail, append, rows

T = 1_790_000_000
COUNT = 6_000


def noise(n):
    return f"{random.Random(n).gauss(50, 5):.2f}"


def iso(n):
    return f"{datetime.fromtimestamp(T + n, UTC):%Y-%m-%d %H:%M:%S}"


# A header, and row number n.
LOGS = {
    "dated": ("time,n,flow\n", lambda n: f"{iso(n)},{n},{noise(n)}\n"),
    "by the minute": ("time,n,flow\n", lambda n: f"{iso(n)[:-3]},{n},{n % 2}\n"),
    "no clock": ("n,flow\n", lambda n: f"{n},{noise(n)}\n"),
    "json": ("", lambda n: f'{{"time": {T + n}, "n": {n}, "flow": {noise(n)}}}\n'),
}

# What becomes of the lines under the header.
EDITS = {
    "saved as it was": lambda lines: lines,
    "first line deleted": lambda lines: lines[1:],
    "middle line deleted": lambda lines: lines[:3000] + lines[3001:],
    "line near the end deleted": lambda lines: lines[:-3] + lines[-2:],
    "last line deleted": lambda lines: lines[:-1],
    "last lines deleted": lambda lines: lines[:-5],
    "middle deleted": lambda lines: lines[:2000] + lines[4000:],
    "nearly to the end deleted": lambda lines: lines[:2000] + lines[-2:],
    "head trimmed": lambda lines: lines[-500:],
    "outliers deleted": lambda lines: [line for n, line in enumerate(lines) if n % 101 != 7],
    "thinned out": lambda lines: lines[1::2],
    "all but the last lines deleted": lambda lines: lines[-3:],
    "cell changed": lambda lines: [*lines[:9], lines[9].replace("\n", "1\n"), *lines[10:]],
    "empty lines added": lambda lines: [line + "\n" for line in lines],
}


def in_place(path, content):
    path.write_bytes(content)


def by_renaming(path, content):
    path.with_name(".new").write_bytes(content)
    path.with_name(".new").rename(path)


def with_a_backup(path, content):
    path.rename(path.with_name("log.csv.bak"))
    path.write_bytes(content)


@pytest.fixture(autouse=True)
def no_wait(monkeypatch):
    monkeypatch.setattr(succession, "SAVING_SECONDS", 0.0)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.csv"


def followed(log, kind, count=COUNT):
    header, row = LOGS[kind]
    log.write_text(header + "".join(map(row, range(count))))
    return Tail(log.parent).drain(), header, row


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("kind", LOGS)
def test_after_an_edit_only_the_new_rows_are_read(log, kind, edit):
    tail, header, row = followed(log, kind)
    dice = random.Random(kind + edit)
    save, at_once = dice.choice([in_place, by_renaming, with_a_backup]), dice.choice([0, 1500])
    if edit.startswith("last line") and save is with_a_backup and kind == "no clock":
        save = by_renaming  # or else it is a rotation to a new log that starts as the old one did
    if edit.startswith(("thinned", "all but")) and save is with_a_backup:
        save = in_place
    lines = EDITS[edit](list(map(row, range(COUNT)))) + [row(COUNT + n) for n in range(at_once)]
    save(log, (header + "".join(lines)).encode())
    dice.choice([Tail.restart, Tail.drain])(tail)
    assert tail.numbers() == list(range(COUNT + at_once))
    append(log, row(COUNT + at_once))
    tail.restart()
    assert tail.numbers() == list(range(COUNT + at_once + 1))
    assert (tail.rejects, tail.holes, tail.source.health.ok) == ([], [], True)


CONVERSIONS = {
    "line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "old line ends": lambda text: text.replace("\n", "\r").encode(),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "german": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "fewer zeros": lambda text: text.replace("0\n", "\n").encode(),
    "a title": lambda text: f"Pump 7\n\n{text}".encode(),
}


@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize("kind", ["dated", "no clock"])
def test_a_file_that_is_saved_another_way_is_not_read_again(log, kind, conversion):
    tail, header, row = followed(log, kind)
    for count in COUNT, COUNT + 3:
        in_place(log, CONVERSIONS[conversion](header + "".join(map(row, range(count)))))
        assert tail.numbers() == list(range(count))
    assert not tail.rejects


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time,n\n", lambda n: f"{iso(n)},{n}\n"),
        ("flow,n,time\n", lambda n: f"{noise(n)},{n},{T + n}\n"),
    ],
)
def test_a_dated_file_is_known_even_with_other_columns(log, header, row):
    tail, *_ = followed(log, "dated")
    log.write_text(header + "".join(map(row, range(100, COUNT + 3))))
    assert tail.numbers() == list(range(COUNT + 3))


@pytest.mark.parametrize("kind", ["dated", "json"])
def test_a_dated_file_may_lose_any_number_of_its_last_rows(log, kind):
    tail, header, row = followed(log, kind)
    log.write_text(header + "".join(map(row, range(3333))))
    assert "rewritten" in tail.drain().source.health.detail
    append(log, row(COUNT))
    assert tail.numbers() == list(range(COUNT + 1))


def test_with_no_clock_that_may_double_some_rows_and_says_so(log, caplog):
    tail, header, row = followed(log, "no clock")
    log.write_text(header + "".join(map(row, [*range(5333), *range(COUNT, COUNT + 500)])))
    again = tail.numbers()[COUNT:]
    assert again[-500:] == list(range(COUNT, COUNT + 500))
    assert len(again) - 500 <= (COUNT - 5333) / 4
    assert "may be read a second time" in caplog.text


@pytest.mark.parametrize("kind", LOGS)
def test_a_file_that_is_written_out_slowly_is_not_read_again(log, kind):
    tail, header, row = followed(log, kind)
    for count in 0, 1, 3, 40, 1000, 4444, COUNT - 1, COUNT + 2:
        log.write_text(header + "".join(map(row, range(count))))
        tail.drain()
    assert tail.numbers() == list(range(COUNT + 2))


def test_a_trimmed_file_that_is_caught_half_saved_is_given_time(log, monkeypatch):
    monkeypatch.setattr(succession, "SAVING_SECONDS", 3600.0)
    tail, header, row = followed(log, "no clock")
    log.write_text(header + "".join(map(row, range(1100, 1200))))
    assert len(tail.numbers()) == COUNT
    append(log, "".join(map(row, range(1200, COUNT + 1))))
    tail.restart()
    assert tail.numbers() == list(range(COUNT + 1))


def test_a_second_edit_while_the_first_is_looked_into_mixes_nothing(log, monkeypatch):
    log.write_text(HEADER + rows(0, 100))
    tail = Tail(log.parent).drain()
    log.write_text(HEADER + rows(10, 105))
    real = overlap.FreshRows.after

    def edit_first(self, count):
        monkeypatch.setattr(overlap.FreshRows, "after", real)
        log.write_text(HEADER + rows(50, 110))
        return real(self, count)

    monkeypatch.setattr(overlap.FreshRows, "after", edit_first)
    assert tail.numbers() == list(range(110))


def test_one_file_of_many_assets_is_found_again(log):
    def text(first, last):
        lines = (f"{T + n // 3},{'abc'[n % 3]},{n}\n" for n in range(first, last))
        return "time,unit,n\n" + "".join(lines)

    log.write_text(text(0, 301))
    tail = Tail(log.parent, asset_column="unit").drain()
    log.write_text(text(100, 297) + text(301, 310).partition("\n")[2])
    assert sorted(tail.numbers()) == list(range(310))


def test_rows_that_are_put_among_the_old_ones_are_reported(log):
    log.write_text(HEADER + rows(0, 100) + rows(130, 200))
    tail = Tail(log.parent).drain()
    log.write_text(HEADER + rows(0, 201))
    assert tail.numbers() == [*range(100), *range(130, 201)]
    assert [(hole.asset, hole.rows) for hole in tail.holes] == [("log", 30)]


def test_exports_that_overlap_give_each_row_once(tmp_path):
    tail = Tail(tmp_path, "*.csv", asset="pump")
    for number, (first, last) in enumerate([(0, 100), (50, 150), (149, 200), (0, 100), (0, 210)]):
        (tmp_path / f"{number}.csv").write_text(HEADER + rows(first, last))
        tail.drain()
    assert tail.numbers() == list(range(210))


def test_an_edit_that_is_undone_doubles_nothing(log):
    log.write_text(HEADER + rows(0, 100))
    tail = Tail(log.parent).drain()
    log.write_text(HEADER + rows(50, 120))
    tail.drain()
    log.write_text(HEADER + rows(0, 130))
    assert tail.numbers() == list(range(130))


def test_a_hundred_files_may_be_converted_at_once(tmp_path):
    paths = [tmp_path / f"{number}.csv" for number in range(100)]
    for path in paths:
        path.write_text(HEADER + rows(0, 9))
    tail = Tail(tmp_path, "*.csv").drain()
    for path in paths:
        path.write_text(HEADER + rows(0, 10), newline="\r\n")
    tail.restart()
    assert sorted(tail.numbers()) == sorted([*range(10)] * 100)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("clock", ["", "{n},", "2000-01-01 00:{m:02}:{s:02},"])
def test_a_new_log_that_only_looks_like_the_old_one_is_read_whole(log, clock, seed):
    dice = random.Random(seed)
    levels = [2, 3, 10, 300][seed]

    def run():
        stamps = (clock.format(n=n, m=n // 60, s=n % 60) for n in range(3000))
        lines = (f"{stamp}{dice.randrange(levels)}.5,1\n" for stamp in stamps)
        return "time," * bool(clock) + "a,b\n" + "".join(lines)

    tail = Tail(log.parent)
    for runs in range(1, 5):
        log.write_text(run())
        assert len(tail.drain().rows) == 3000 * runs


@pytest.mark.parametrize("cut", [slice(1, None), slice(4000, None)])
def test_a_coarse_sensor_with_no_clock_is_found_again_too(log, cut):
    dice = random.Random(0)
    lines = [f"{dice.randrange(4)}.5,1\n" for _ in range(COUNT)]
    log.write_text("a,b\n" + "".join(lines))
    tail = Tail(log.parent).drain()
    log.write_text("a,b\n" + "".join(lines[cut] + lines[:5]))
    assert len(tail.drain().rows) == COUNT + 5


def test_positions_of_format_1_go_on_and_gain_what_an_edit_needs(log):
    log.write_text(HEADER + rows(0, 500))
    tail = Tail(log.parent)
    stored = Path(__file__).with_name("tail_format_1.json").read_text()
    tail.positions = json.loads(stored.replace("/logs", str(log.parent)))
    tail.restart()
    assert tail.numbers() == []
    log.write_text(HEADER + rows(1, 502))
    tail.restart()
    assert tail.numbers() == [500, 501]


def test_a_log_that_is_archived_in_a_folder_under_its_own_is_finished(log):
    log.write_text(HEADER + rows(0, 50))
    tail = Tail(log.parent).drain()
    append(log, rows(50, 80))
    (log.parent / "old").mkdir()
    log.rename(log.parent / "old/log.csv.1")
    log.write_text(HEADER + rows(80, 90))
    tail.restart()
    assert (tail.numbers(), tail.holes) == (list(range(90)), [])


@pytest.mark.parametrize("how", ["moved", "copied and emptied", "trimmed"])
@pytest.mark.parametrize(("kind", "size"), [("dated", 30), ("json", 30), ("no clock", None)])
def test_unread_rows_that_went_away_are_reported_once(tmp_path, kind, size, how):
    (tmp_path / "in").mkdir()
    log = tmp_path / "in/log.csv"
    tail, header, row = followed(log, kind, 50)
    append(log, "".join(map(row, range(50, 80))))
    if how != "trimmed":
        (shutil.move if how == "moved" else shutil.copy)(log, tmp_path)
    log.write_text(header + "".join(map(row, range(80, 90))))
    for _ in range(2):
        tail.restart()
        assert tail.numbers() == [*range(50), *range(80, 90)]
    assert [(hole.kind, hole.asset, hole.rows) for hole in tail.holes] == [("hole", "log", size)]
    assert str(log) in tail.holes[0].cause


@pytest.mark.parametrize("kind", ["dated", "json"])
def test_a_log_that_went_away_with_nothing_unread_is_no_loss(log, kind):
    tail, header, row = followed(log, kind, 50)
    log.write_text(header + row(50))
    tail.restart()
    assert (tail.numbers(), tail.holes) == (list(range(51)), [])


def test_files_that_are_deleted_while_they_wait_their_turn_are_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 512)
    for number in range(3):
        (tmp_path / f"{number}.csv").write_text(HEADER + rows(3000 * number, 3000 * (number + 1)))
    tail = Tail(tmp_path, "*.csv", asset="pump")
    tail.poll()
    (tmp_path / "1.csv").unlink()
    (tmp_path / "2.csv").rename(tmp_path / "3.csv")
    assert tail.numbers() == [*range(3000), *range(6000, 9000)]
    assert [hole.cause.split()[0] for hole in tail.holes] == [str(tmp_path / "1.csv")]


@pytest.mark.parametrize("ordered", ["names", "writing", "neither"])
def test_a_long_series_starts_without_a_look_into_every_file(tmp_path, monkeypatch, ordered):
    monkeypatch.setattr(order, "SAMPLE", 4)
    count = 100
    shuffled = random.Random(0).sample(range(count), count)
    for n in range(count):
        path = tmp_path / f"{n if ordered == 'names' else shuffled[n]}.csv"
        path.write_text(HEADER + rows(2 * n, 2 * n + 2))
        os.utime(path, (T, T + (n if ordered == "writing" else shuffled[n])))
    tail = Tail(tmp_path, "*.csv", asset="pump")
    assert bool(tail.poll().records) == (ordered != "neither")
    assert tail.numbers() == list(range(2 * count))


@pytest.mark.parametrize("seed", [0, 1, 2, 4, 34, 40])
def test_edits_rotations_and_kills_at_random_lose_and_double_nothing(log, seed, monkeypatch):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 2048)
    dice = random.Random(seed)
    header, row = LOGS[["dated", "no clock", "json"][seed % 3]]
    log.write_text(header)
    tail, held, written, copies = Tail(log.parent).drain(), [], 0, 0
    for _ in range(50):
        action = dice.choice(["write", "write", "poll", "poll", "kill", "edit", "rotate"])
        if action == "write":
            held += (new := range(written, written := written + dice.choice([1, 10, 100])))
            append(log, "".join(map(row, new)))
        elif action == "poll":
            tail.poll()
        elif action == "kill":
            tail.source.poll()  # read, but never committed
            tail.restart()
        elif action == "edit" and held:  # of rows that were read, but for the last few
            first, last = sorted(
                dice.randrange(held[0] - 9, max(held[0], len(tail.rows) - 9) + 1) for _ in "ab"
            )
            held = [n for n in held if not first <= n < last]
            text = (header + "".join(map(row, held))).replace("\n", dice.choice(["\n", "\r\n"]))
            dice.choice([in_place, by_renaming])(log, text.encode())
        elif action == "rotate":
            for number in range(copies, 0, -1):
                log.with_name(f"log.csv.{number}").rename(log.with_name(f"log.csv.{number + 1}"))
            dice.choice([shutil.copy, shutil.move])(log, log.with_name("log.csv.1"))
            log.write_text(header)
            held, copies = [], copies + 1
    assert tail.numbers() == list(range(written))
    assert (tail.rejects, tail.holes) == ([], [])


def test_a_closed_file_with_no_clock_that_is_moved_away_is_reported(log):
    tail, header, row = followed(log, "no clock")
    tail.restart()
    tail.drain()
    append(log, row(COUNT))
    log.rename(log.parent.parent / f"{log.parent.name}.csv")
    log.write_text(header + row(COUNT + 1))
    assert tail.numbers() == [*range(COUNT), COUNT + 1]
    assert "moved away" in tail.holes[0].cause


def test_a_new_column_under_a_coarse_clock_loses_no_row_of_the_same_minute(log):
    def text(count, more=""):
        return "".join(f"{iso(n)[:-3]},{n},{noise(n)}{more}\n" for n in range(count))

    log.write_text(HEADER + text(300))
    tail = Tail(log.parent).drain()
    log.write_text("time,n,flow,more\n" + text(400, ",1"))
    assert tail.numbers() == list(range(400))

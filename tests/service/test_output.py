"""The JSON Lines sink, as a file and as a stream."""

import fcntl
import json
import os
import resource
import shutil
import signal
import subprocess
import threading
import time
from contextlib import closing

import pytest

from streamsfa.service.sinks.jsonl import disk
from streamsfa.service.sinks.jsonl import file as jsonl
from streamsfa.service.sinks.jsonl.file import JsonlFile
from streamsfa.service.sinks.settings import JsonlSettings
from streamsfa.service.store.database import Store
from tests.mqtt.broker import wait_for
from tests.service.site import (
    FILES,
    HEADER,
    JSONL,
    MONITOR,
    PATIENCE,
    STDIN,
    STDOUT,
    Site,
    csv_rows,
    read_lines,
    seqs,
    stop,
    up_to,
)


def copy_and_truncate(path, target):
    shutil.copy(path, target)
    os.truncate(path, 0)


@pytest.mark.parametrize("rotate", [os.rename, copy_and_truncate])
def test_it_follows_a_rotation_by_another_program(site, rotate):
    rotated = site.folder / "taken-away"
    site.append(0, 300)
    with site.running() as daemon:
        site.wait_for_seq(daemon, 300)
        rotate(site.out, rotated)
        site.append(300, 400)
        site.wait_for_seq(daemon, 400)
    assert seqs(read_lines(rotated)) == up_to(300)
    assert seqs(site.readings()) == up_to(400)[300:]


def test_its_own_rotation_bounds_the_output(site):
    site.configure(MONITOR, FILES, JSONL + "max_mb = 0.01\nkeep = 2")
    with site.running() as daemon:
        for end in range(100, 600, 100):
            site.append(end - 100, end)
            site.wait_for_seq(daemon, end)
    files = sorted(site.folder.glob("out*"), reverse=True)
    assert [file.name for file in files] == ["out.jsonl.2", "out.jsonl.1", "out.jsonl"]
    assert seqs(read_lines(*files)) == up_to(500)[200:]


def test_readings_of_an_earlier_state_are_set_aside(site):
    site.append(0, 50)
    site.run_to(50)
    earlier = site.out.read_bytes()
    shutil.rmtree(site.state)
    site.run_to(50)
    assert seqs(site.readings()) == up_to(50)
    assert site.out.with_name("out.jsonl.1").read_bytes() == earlier


@pytest.mark.parametrize("removed_first", [False, True])
def test_a_replay_writes_an_asset_that_was_removed_and_came_back_once(tmp_path, removed_first):
    def run(spans, replayed_to=None):
        file = JsonlFile(store, "sink jsonl 1", "out", path, JsonlSettings())
        for through, (first, last) in enumerate(spans, 1):
            if through > file.through:
                lines = (b'{"asset":"a","seq":%d}\n' % seq for seq in range(first, last + 1))
                file.begin(through)
                file.write("a", first, last - first + 1, b"".join(lines))
                file.end()
        if replayed_to:
            file.replayed({"a": replayed_to})
        file.close()

    path = tmp_path / "out.jsonl"
    spans = [(1, 5), *([] if removed_first else [(6, 9)]), (1, 2), (3, 4)]
    with closing(Store(tmp_path)) as store:
        run(spans[:-1])  # marked only after the first span
        run(spans, replayed_to=4)
    assert seqs(read_lines(path)) == up_to(5 if removed_first else 9) + up_to(4)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_file_that_cannot_grow_holds_nothing_up_and_is_completed_later(site, ending):
    limit = 20_000_001  # for the state too, so the file starts nearly full
    filler = b"#" * (limit - 400_000) + b"\n"
    site.out.write_bytes(filler)
    site.configure(MONITOR, FILES, JSONL, JSONL.replace("out", "other"))
    for end in (3000, 4000):  # the second start finds it full
        site.append(len(read_lines(site.folder / "other.jsonl")), end)
        process = site.spawn(
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        )
        wait_for(lambda end=end: len(read_lines(site.folder / "other.jsonl")) == end, PATIENCE)
        wait_for(lambda: not site.status()["sinks"][0]["ok"])
        stop(process, ending)
    assert f"cannot write {site.out}" in site.log and "Traceback" not in site.log
    site.run_to(4000)
    assert site.out.read_bytes() == filler + (site.folder / "other.jsonl").read_bytes()


@pytest.fixture
def block_folder(site, monkeypatch):
    """Write 100 readings, and return a function that puts a file in their folder's place."""
    monkeypatch.setattr(jsonl, "RETRY_SECONDS", 0.0)
    site.configure(MONITOR, FILES, JSONL.replace("out.jsonl", "disk/out.jsonl"))
    site.out = site.folder / "disk" / "out.jsonl"
    site.append(0, 100)
    site.run_to(100)

    def block():
        site.out.parent.rename(site.folder / "away")
        site.out.parent.touch()

    return block


@pytest.mark.parametrize("while_running", [False, True])
def test_a_file_catches_up_once_its_folder_is_back(site, block_folder, while_running):
    if not while_running:
        block_folder()
    with site.running() as daemon:
        if while_running:
            block_folder()
        site.append(100, 400)
        site.wait_for_seq(daemon, 400)
        [sink] = daemon.overview().sinks
        assert (sink.ok, sink.waiting) == (False, 300)
        site.out.parent.unlink()
        site.wait_for_lines(300)
        site.append(400, 450)
        site.wait_for_seq(daemon, 450)
        assert daemon.overview().sinks[0].ok
    assert seqs(read_lines(site.folder / "away" / "out.jsonl", site.out)) == up_to(450)


def test_a_failing_files_oldest_readings_go_past_the_bound(site, block_folder):
    site.config.write_text(site.config.read_text() + "outbox_mb = 0.2")
    block_folder()
    site.append(100, 3000)
    with site.running() as daemon:
        site.wait_for_seq(daemon, 3000)
        [sink] = daemon.overview().sinks
        site.out.parent.unlink()
    assert sink.dropped and "being dropped" in sink.detail
    assert seqs(site.readings()) == up_to(3000)[100 + sink.dropped :]


def wait_for_stall(site, daemon, seq):
    """Wait until the second sink has every reading, while the first does not answer."""
    wait_for(lambda: len(read_lines(site.folder / "other.jsonl")) == seq, PATIENCE)
    return wait_for(lambda: daemon.overview().sinks[0].detail)


@pytest.fixture
def two_files(site, monkeypatch):
    monkeypatch.setattr(jsonl, "RETRY_SECONDS", 0.0)
    site.configure(MONITOR, FILES, JSONL, JSONL.replace("out", "other"))
    site.append(0, 100)
    site.run_to(100)


@pytest.mark.parametrize("lost", [False, True])
def test_a_write_that_hangs_holds_nothing_up_and_loses_nothing(site, two_files, monkeypatch, lost):
    back, write = threading.Event(), disk._write_all

    def stalling(file, data):
        if file.name == str(site.out):
            back.wait(PATIENCE)
        write(file, data)

    with site.running() as daemon:
        synced = site.out.stat().st_size
        site.append(100, 200)
        site.wait_for_seq(daemon, 200)
        monkeypatch.setattr(disk, "_write_all", stalling)
        for end in 300, 400:
            site.append(end - 100, end)
            assert "does not answer" in wait_for_stall(site, daemon, end)
        if lost:  # the disk never got what was not synced
            os.truncate(site.out, synced)
        back.set()
        wait_for(lambda: daemon.overview().sinks[0].ok)
    assert sorted(seqs(site.readings())) == up_to(400)
    assert lost or seqs(site.readings()) == up_to(400)


@pytest.mark.skipif(not hasattr(fcntl, "F_SETLEASE"), reason="leases are Linux's")
def test_a_file_that_cannot_be_opened_in_time_holds_up_no_start_and_no_stop(site, two_files):
    site.append(100, 200)
    with site.out.open() as holder:  # as a file server does, which makes others wait to open it
        fcntl.fcntl(holder, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored
        fcntl.fcntl(holder, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        with site.running() as daemon:
            assert "does not answer" in wait_for_stall(site, daemon, 200)
    wait_for(lambda: "disk" not in [thread.name for thread in threading.enumerate()])
    site.run_to(200)
    assert seqs(site.readings()) == up_to(200)


def test_a_pipe_in_a_files_place_gets_nothing_and_holds_nothing_up(site, two_files):
    with site.running() as daemon:
        site.out.rename(site.folder / "old")
        os.mkfifo(site.out)
        site.append(100, 3000)
        assert "no longer a plain file" in wait_for_stall(site, daemon, 3000)
        site.out.unlink()
        wait_for(lambda: daemon.overview().sinks[0].ok)
    assert seqs(read_lines(site.folder / "old", site.out)) == up_to(3000)


def test_a_file_that_was_never_written_is_refused_at_the_start(site):
    site.configure(MONITOR, FILES, JSONL.replace("out.jsonl", "site.toml/out.jsonl"))
    result = site.command("run")
    assert result.exit_code == 1 and "cannot write" in result.output


def test_other_text_in_the_file_is_kept(site):
    site.out.write_text("my notes")
    site.append(0, 50)
    site.run_to(50)
    first, *rest = site.out.read_text().splitlines()
    assert (first, seqs(map(json.loads, rest))) == ("my notes", up_to(50))


def test_two_daemons_cannot_share_a_file(site, tmp_path):
    other = Site(tmp_path / "other")
    other.configure(FILES, JSONL.replace("out.jsonl", str(site.out)))
    with site.running():
        assert "being written by another" in other.command("run").output


def test_a_glob_that_matches_its_own_files_does_not_read_them(site):
    site.configure(MONITOR, FILES.replace("in/*.csv", "**/*l*"), JSONL + "max_mb = 0.001")
    with site.running() as daemon:
        for end in (50, 100, 150):
            site.append(end - 50, end, "mill")
            site.wait_for_seq(daemon, end, "mill")
        overview = daemon.overview()
    assert [asset.name for asset in overview.assets] == ["mill"]
    assert all("site.toml" in letter.origin for letter in overview.dead_letters)


def test_as_a_filter_it_ends_with_its_input(site):
    site.configure(MONITOR, STDIN, STDOUT)
    process = site.spawn(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    output, _ = process.communicate(HEADER + csv_rows(0, 3000).rstrip(), PATIENCE)
    assert process.returncode == 0
    assert seqs(map(json.loads, output.splitlines())) == up_to(3000)


def test_standard_input_that_cannot_be_read_is_an_error(site):
    site.configure(MONITOR, STDIN + 'time = "when"', STDOUT)
    process = site.spawn(stdin=subprocess.PIPE, text=True)
    process.communicate(HEADER + csv_rows(0, 30), PATIENCE)
    assert process.returncode == 1
    assert "Error: standard input" in site.log


def test_it_ends_quietly_when_its_reader_leaves(site):
    site.configure(MONITOR, FILES, STDOUT)
    site.append(0, 3000)
    process = site.spawn(stdout=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(PATIENCE) == 0
    assert "Traceback" not in site.log


def test_a_kill_while_the_pipe_is_full_repeats_and_tears_no_line(site):
    site.configure(MONITOR, FILES, STDOUT, JSONL)
    site.append(0, 3000)
    process = site.spawn(stdout=subprocess.PIPE)
    site.wait_for_lines(3000)  # the other sink is not held up

    def stalled():
        before = site.status()["counters"]["outbox"]
        time.sleep(1)
        return 0 < before == site.status()["counters"]["outbox"] < 3000

    wait_for(stalled)
    process.kill()
    process.wait(PATIENCE)
    lines = process.stdout.readlines()
    process = site.spawn(stdout=subprocess.PIPE)
    assert 0 < len(lines) < 3000
    lines += [process.stdout.readline() for _ in range(3000 - len(lines))]
    assert stop(process) == 0
    assert seqs(map(json.loads, lines)) == up_to(3000)

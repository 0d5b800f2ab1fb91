"""The dashboard's API, what an open page costs ingestion, and what its history costs the disk."""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import psutil
import uvicorn
from playwright.sync_api import Browser, sync_playwright
from starlette.responses import Response

from benchmarks.timing import Figure, fastest
from streamsfa import Monitor
from streamsfa.fleet.encode import reading_lines
from streamsfa.fleet.output import Output
from streamsfa.service.config.loading import load
from streamsfa.service.daemon import Daemon
from streamsfa.service.store.history import History
from streamsfa.web.server import serve

CHANNELS = 8
BASELINE = 200
PATHS = ("/api/fleet", "/api/asset?asset=a0", "/api/history?asset=a0", "/metrics")
CONFIG = f"""
[monitor]
baseline = {BASELINE}
[[source]]
type = "file"
path = "logs/*.csv"
asset_column = "asset"
[web]
listen = "127.0.0.1:0"
"""
METRICS_MS = 15
PATIENCE = 900  # seconds


def measure(quick: bool) -> Iterator[Figure]:
    for assets, rows in [(1, 400), (20, 400)] if quick else [(1, 500_000), (1000, 1000)]:
        yield from _api(assets, rows)
    yield _ingestion(assets=20, rows=500 if quick else 150_000, rounds=1 if quick else 3)
    yield _history_writes(flushes=2 if quick else 100)


def _history_writes(flushes: int, assets: int = 20, rows: int = 750) -> Figure:
    """Flush as a daemon does whose assets send single rows: after about 15,000 of them."""
    monitor, names = Monitor(baseline=BASELINE), [f"c{number}" for number in range(CHANNELS)]
    process, written, readings_bytes = psutil.Process(), 0, 0
    with TemporaryDirectory() as folder, closing(History(Path(folder))) as history:
        for first in range(0, flushes * rows, rows):
            log = _log(1, first, rows)
            readings = monitor.update_many(log[names], log["time"].to_numpy().astype(float))
            outputs = [Output(f"a{number}", readings) for number in range(assets)]
            readings_bytes += assets * len(reading_lines(outputs[0]))
            before = process.io_counters().write_chars
            for output in outputs:
                history.add(output)
            history.flush()
            written += process.io_counters().write_chars - before
    total = assets * rows * flushes
    job = f"Written to the history, {assets} assets of {CHANNELS} channels"
    return Figure(
        job, written / total, "its readings as JSON Lines", readings_bytes / total, "bytes a row"
    )


def _api(assets: int, rows: int) -> Iterator[Figure]:
    with _running() as (daemon, address, folder):
        _ingest(daemon, folder, _log(assets, 0, rows))
        ours = HTTPConnection(urlsplit(address).netloc)
        for path in PATHS:
            with _bare_server(_get(ours, path)) as bare:
                best = fastest({c: partial(_get, c, path) for c in (ours, bare)}, rounds=20)
            job = f"GET {path.partition('?')[0]}, fleet of {assets:,}, {rows:,} rows each"
            floor = "uvicorn sending the same bytes, ready made"
            yield Figure(job, 1e3 * best[ours], floor, 1e3 * best[bare], "ms")
            if path == "/metrics" and assets > 1:
                yield Figure(job, 1e3 * best[ours], "the budget", METRICS_MS, "ms", 1)


def _ingestion(assets: int, rows: int, rounds: int) -> Figure:
    first, rest = _log(assets, 0, 2 * BASELINE), _log(assets, 2 * BASELINE, rows)

    def seconds(browser: Browser | None) -> float:
        with _running() as (daemon, address, folder), ExitStack() as stack:
            _ingest(daemon, folder, first)
            if browser:
                page = stack.enter_context(browser.new_page())
                page.goto(f"{address}/#asset=a0")  # the page that asks most of the daemon
                page.locator(".scatterlayer").first.wait_for(state="attached")
            return _ingest(daemon, folder, rest)

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        times = np.array([(seconds(browser), seconds(None)) for _ in range(rounds)])
    watched, alone = 1e6 * times.min(axis=0) / len(rest)
    return Figure(
        "Ingestion with a page open in Chromium", watched, "no page", alone, "µs a row", 0.9
    )


def _log(assets: int, first: int, rows: int) -> pl.DataFrame:
    values = np.random.default_rng(first).normal(size=(assets * rows, CHANNELS)).round(4)
    return pl.DataFrame(
        {
            "time": 1_700_000_000 + 60 * np.repeat(np.arange(first, first + rows), assets),
            "asset": np.tile([f"a{number}" for number in range(assets)], rows),
            **{f"c{number}": column for number, column in enumerate(values.T)},
        }
    )


def _ingest(daemon: Daemon, folder: Path, log: pl.DataFrame) -> float:
    """Hand the daemon a file, and return the seconds until its last row is scored."""
    done = daemon.overview().counters.rows
    log.write_csv(folder / "draft")
    (folder / "draft").rename(folder / "logs" / f"{done}.csv")
    start = time.perf_counter()
    while daemon.overview().counters.rows < done + len(log):
        if time.perf_counter() - start > PATIENCE:
            raise TimeoutError("the daemon did not score every row")
        time.sleep(0.05)
    return time.perf_counter() - start


@contextmanager
def _running() -> Iterator[tuple[Daemon, str, Path]]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "logs").mkdir()
        (folder / "config.toml").write_text(CONFIG)
        config = load(folder / "config.toml")
        daemon = Daemon(config)
        engine = threading.Thread(target=daemon.run)
        engine.start()
        try:
            with serve(daemon, config.web) as address:
                yield daemon, address, folder
        finally:
            daemon.stop()
            engine.join()


@contextmanager
def _bare_server(body: bytes) -> Iterator[HTTPConnection]:
    config = uvicorn.Config(Response(body), port=0, lifespan="off", log_level="error")
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        yield HTTPConnection(*server.servers[0].sockets[0].getsockname())
    finally:
        server.should_exit = True
        thread.join()


def _get(connection: HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        raise RuntimeError(f"{path} answered {response.status}: {body[:200]!r}")
    return body

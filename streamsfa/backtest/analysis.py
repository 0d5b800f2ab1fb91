"""A backtest: recorded files through the daemon's fleet."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from streamsfa.backtest import inputs, verdict
from streamsfa.backtest.export import Export
from streamsfa.backtest.losses import Losses
from streamsfa.fleet.asset import new_monitor
from streamsfa.fleet.encode import iso_time
from streamsfa.fleet.fleet import Fleet
from streamsfa.fleet.output import Output
from streamsfa.fleet.phrases import listed, printable
from streamsfa.fleet.settings import AssetSettings, is_date
from streamsfa.report import Report
from streamsfa.views.findings import Findings
from streamsfa_connectors.names import legible
from streamsfa_connectors.options import TableOptions
from streamsfa_connectors.records import Delivery
from streamsfa_connectors.threads import ahead
from streamsfa_connectors.times.values import parse_time, zone

OUTPUTS_AHEAD = 8  # scored while earlier ones are written
HEAD_BYTES = 8192  # of an existing output, by which it is recognised
_REPORT = re.compile(rb"<!doctype html>.*<title>.* \xc2\xb7 streamsfa</title>", re.DOTALL)
_READINGS = re.compile(rb'asset,seq,time,status,|\{"asset":".*","seq":\d+,"time":')


def read_baseline(text: str, timezone: str | None) -> int | str:
    """Return the setting for a baseline as it is typed. A date with no zone is in `timezone`.

    >>> read_baseline("1,000", None), read_baseline("2026-03-01", "Europe/Berlin")
    (1000, '2026-02-28T23:00:00Z')
    """
    with contextlib.suppress(ValueError):
        return int(text.replace(",", "_"))
    with contextlib.suppress(ValueError):
        if is_date(text):
            return iso_time(parse_time(text, zone(timezone))) or text
    return text


@dataclass(frozen=True)
class Analysis:
    """What to read, how to monitor it, and what to write."""

    files: Sequence[Path]
    options: TableOptions
    settings: AssetSettings
    asset: str | None = None
    out: Path | None = None
    report: Path | None = None
    save_state: Path | None = None

    def run(self, show_progress: Callable[[float], object]) -> str:
        """Write the outputs, and return the verdict."""
        self._check()
        export = Export(self.out) if self.out else None
        findings = Findings(zone(self.options.timezone))
        title = listed([legible(file.name) for file in self.files])
        report = Report(title, findings) if self.report else None
        arranged = inputs.arrange(self.files, self.options, self.asset)
        handover = None
        if self.save_state:
            from streamsfa.backtest.handover import Handover  # brings the daemon's modules

            handover = Handover(self.save_state, arranged, self.options)

        fleet, losses = Fleet(lambda asset: self.settings), Losses()
        takers = [taker.add for taker in (findings, export, report) if taker is not None]
        scored = self._score(arranged, fleet, show_progress)
        with contextlib.closing(export) if export else contextlib.nullcontext():
            for found in ahead(scored, OUTPUTS_AHEAD) if export or report else scored:
                losses.add(found)
                if isinstance(found, Output):
                    for take in takers:
                        take(found)
        if not findings:
            raise ValueError("\n".join(map(printable, ["no row could be used", *losses.lines()])))

        lines = [*verdict.lines(findings.conclude(fleet)), *losses.lines()]
        if report and self.report:
            report.write(self.report, fleet, [*losses.lines()], losses.rows_lost)
        lines += [f"Wrote {path}" for path in (self.out, self.report) if path and str(path) != "-"]
        if handover:
            config = handover.write(fleet, self.settings)
            lines += [f"To carry on from here: streamsfa run {handover.config}", ""]
            lines += config.split("\n")
        return "\n".join(map(printable, lines)).strip()

    def _check(self) -> None:
        """Find what would fail only after a long run, or replace a file of another kind."""
        new_monitor(self.settings)
        taken = {file.resolve() for file in self.files}
        outputs = (self.out, "a file of readings", _READINGS), (self.report, "a report", _REPORT)
        for path, kind, start in outputs:
            if path is None or str(path) == "-":
                continue
            if path.resolve() in taken:
                raise ValueError(f"{path} is already an input or an output: choose another name")
            if not path.parent.is_dir():
                raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
            if path.is_file():
                with path.open("rb") as file:
                    if (head := file.read(HEAD_BYTES)) and not start.match(head):
                        raise ValueError(
                            f"{path} exists and is not {kind}, so it is left as it is: choose "
                            "another name, or delete it"
                        )
            taken.add(path.resolve())

    def _score(
        self, arranged: list[inputs.Input], fleet: Fleet, show_progress: Callable[[float], object]
    ) -> Iterator[Delivery | Output]:
        """Yield the fleet's outputs, and what the reader could not use."""
        for stretch in ahead(inputs.stretches(arranged, self.options), 1):
            yield stretch.unused
            yield from map(fleet.feed, stretch.batches)
            show_progress(stretch.progress)
        yield from map(fleet.flush, fleet.pending())

"""One asset: its waveforms and records in, its readings and events out."""

import contextlib
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamsfa.core import archive
from streamsfa.fleet import phrases
from streamsfa.fleet.events import limits, pace
from streamsfa.fleet.events.announcer import Announcer
from streamsfa.fleet.events.episodes import Episodes
from streamsfa.fleet.fields import matches
from streamsfa.fleet.fitting import reconcile
from streamsfa.fleet.output import EventKind, Moment, Output
from streamsfa.fleet.rows import Block, RowBuilder
from streamsfa.fleet.settings import AUTO, AssetSettings, is_date
from streamsfa.fleet.vibration.waves import Waves
from streamsfa.monitor.curves import GUESS
from streamsfa.monitor.monitor import Monitor
from streamsfa.monitor.readings import STATUSES, Readings
from streamsfa_connectors.records import MAX_CHANNELS, Records, Waveform
from streamsfa_connectors.times.values import parse_time

OPEN_ENDED = 2**53  # rows: the baseline of a monitor that is stopped at a date
NOTES_ROWS = 100  # between two looks at the monitor's notes, which it works out each time
_MODEL = "model of an asset"
_OF_A_READING = ("seq", "time", "status", "score", "wear", "wear_limit", "contributors")
_UNJUDGED: dict[str, Any] = {"score": None, "wear": None, "wear_limit": None, "contributors": []}


def new_monitor(settings: AssetSettings) -> Monitor:
    """Return a monitor that has seen nothing, or raise a ValueError for unusable settings."""
    conditions = settings.conditions
    if speed := settings.vibration.conditions:
        conditions = (*((GUESS,) if conditions is None else conditions), *speed)
    return Monitor(
        baseline=OPEN_ENDED if is_date(settings.baseline) else settings.baseline,
        sensitivity=settings.sensitivity,
        idle=settings.idle,
        n_components=settings.n_components,
        conditions=conditions,
        alarm_if=settings.alarm_if,
        warn_if=settings.warn_if,
    )


class Earlier(NamedTuple):
    """A model as it was before a command, for `undo`."""

    command: str
    model: bytes


class Asset:
    """All that the fleet keeps of one machine."""

    def __init__(self, name: str, settings: AssetSettings) -> None:
        self.name = name
        self.wanted = settings  # by the config
        self.settings = settings  # in force: they differ where the config does not fit the model
        self.misfits: list[str] = []  # those differences, in words
        self.waves = Waves(settings.vibration)
        self.rows = RowBuilder(settings)
        self.monitor = new_monitor(settings)
        self.announcer = Announcer(name)
        self.latest: dict[str, Any] = {"seq": 0, "time": None, "status": "learning", **_UNJUDGED}
        self.model_since = 0  # the `seq` after which the monitor began
        self.forecast_due = 0  # a `seq`
        self.last_forecast = 0, math.nan  # its `seq` and time
        self.units: dict[str, str] = {}  # as the input states them
        self.muted = False
        self.earlier: Earlier | None = None
        self.said: list[str] = []  # the monitor's notes that were passed on
        self._tuned_to: tuple[str, ...] | None = None  # the channels
        self.notes: list[str] = []  # the waveforms' and the monitor's, when last read
        self._notes_due = 0  # a `seq`

    @property
    def now(self) -> Moment:
        return {"seq": self.latest["seq"], "time": self.latest["time"]}

    @property
    def pending(self) -> bool:
        """Whether something waits for more input, or for `flush`."""
        return bool(self.rows.held or self.rows.joiner.open) or self.announcer.pace.doubt

    def feed(self, item: Records | Waveform, output: Output) -> None:
        """Take in the next input, and write what it leads to in `output`."""
        if isinstance(item, Records) and item.units:
            self._take_units(item.units)
        for records in self.waves.records(item, output, self._status_code):
            baseline = self.settings.baseline
            if records.times is None and isinstance(baseline, str) and baseline != AUTO:
                raise ValueError(
                    f"the baseline is {baseline}, but the rows have no times; "
                    "give it as a count of rows"
                )
            if self.waves.units:
                self._take_units(self.waves.units)
            clock = pace.OWN if not item.arrival else pace.BACKLOG if item.backlog else pace.ARRIVAL
            self._score(self.rows.add(records, output), clock, output)
        if isinstance(item, Waveform):
            self._pass_on_notes(output)

    def flush(self, output: Output) -> None:
        """Score the rows that still wait, and announce a hole that nothing has filled."""
        self._score(self.rows.flush(output), pace.OWN, output)
        output.events += self.announcer.confirm_hole(self.now)

    def rebaseline(self, output: Output, note: str | None) -> None:
        """End what is open, and learn a new baseline from the next row on."""
        if self.monitor.progress >= 1 or self.earlier is None:  # so that twice loses no model
            self.earlier = Earlier("rebaseline", self._model())
        output.events += self.announcer.start_again(self.now, "ended by a new baseline", False)
        self.start_again()
        self.announce("rebaselined", "learning a new baseline", output, note=note)

    def accept(self, output: Output, note: str | None) -> None:
        """Learn the open or the last episode as normal."""
        if not self.announcer.episodes.acceptable:
            raise ValueError("it has had no episode since its model last changed")
        if self.monitor.progress < 1:
            raise ValueError("it is still learning its baseline")
        earlier = Earlier("accept", self._model())
        before = self.monitor.to_bytes()
        self.monitor.accept()
        if self.monitor.to_bytes() == before:
            raise ValueError("its model found nothing unusual, and a hard limit always holds")
        self.earlier, episode = earlier, self.announcer.episodes.count
        if self.latest["status"] in ("alarm", "drifting") and not self.announcer.broken:
            self._await_verdict("ok")
        output.events += self.announcer.end_episode(self.now, "accepted")
        self.announcer.episodes = Episodes(episode)
        message = f"episode {episode} is learned as normal"
        self.announce("accepted", message, output, episode=episode, note=note)

    def undo(self, output: Output, note: str | None) -> None:
        """Go back to the model from before the last `accept` or `rebaseline`."""
        if self.earlier is None:
            raise ValueError("it has no accept or rebaseline to undo")
        (command, model), self.earlier = self.earlier, None
        fields, arrays = archive.unpack(_MODEL, model)
        self.load_model(fields, arrays)
        self.model_since = 0
        learned = self.monitor.progress >= 1
        output.events += self.announcer.start_again(self.now, "ended by an undo", learned)
        self._await_verdict(fields["status"])
        self.announcer.episodes.count_before = fields["episodes_before"]
        self.announce("undone", f"the model is as it was before the {command}", output, note=note)

    def announce(self, kind: EventKind, message: str, output: Output, **details: Any) -> None:
        output.events.append(self.announcer.event(kind, self.now, message, **details))

    def start_again(self) -> None:
        """Take a new monitor. Readings and episodes go on counting, and old input stays old."""
        self.settings, self.misfits = self.wanted, []
        self.monitor, self.model_since = new_monitor(self.settings), self.latest["seq"]
        self.rows.choose_again(self.settings)
        self.waves.start_again(self.settings.vibration)
        self.said = []
        self._await_verdict("learning")
        self.tune()

    def dump_model(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return what was learned and under which settings, as fields and arrays."""
        fields, arrays = self.waves.dump()
        arrays["monitor.saved"] = np.frombuffer(self.monitor.to_bytes(), np.uint8)
        return fields | {"settings": self.settings.model_dump(mode="json")}, arrays

    def load_model(self, fields: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        """Undo `dump_model`, and put in force all the wanted settings that fit that model."""
        self.monitor = Monitor.from_bytes(arrays["monitor.saved"].tobytes())
        learned_under = AssetSettings(**fields["settings"])
        self.settings, self.misfits = reconcile(
            learned_under, self.wanted, self.rows.channels, self.monitor.ignored
        )
        self.rows.adopt(self.settings)
        self.waves.start_again(self.settings.vibration)
        self.waves.load(fields, arrays)
        self.tune()

    def tune(self) -> None:
        """Bring what depends on the settings and the channels up to date."""
        settings, channels, announcer = self.settings, self.rows.channels, self.announcer
        announcer.limits = hard = limits.limits_of(settings, channels)
        announcer.labels = _labels(settings, channels, self.units)
        rules = {limit.rule for limit in hard}
        announcer.forecasts = [each for each in announcer.forecasts if each["rule"] in rules]
        options = {
            "sensitivity": settings.sensitivity,
            "idle": settings.idle,
            "alarm_if": tuple(limit.rule for limit in hard if limit.critical),
            "warn_if": tuple(limit.rule for limit in hard if not limit.critical),
        }
        if any(getattr(self.monitor, name) != value for name, value in options.items()):
            self.monitor.mutate(options)
        if settings.keep:  # patterns, as names
            self.monitor.keep = tuple(name for name in channels if matches(name, settings.keep))
        self._read_notes()
        self._notes_due = 0
        self._tuned_to = channels

    def _model(self) -> bytes:
        fields, arrays = self.dump_model()
        fields["streams"] = []  # an undo leaves the waveforms where they have got to
        fields["status"] = self.latest["status"]
        fields["episodes_before"] = self.announcer.episodes.count_before
        return archive.pack(_MODEL, fields, arrays)

    def _status_code(self) -> int:
        return STATUSES.index(self.latest["status"])

    def _await_verdict(self, status: str) -> None:
        """Drop the last reading's figures, which were another model's."""
        self.latest |= _UNJUDGED | {"status": status}

    def _take_units(self, units: Mapping[str, str]) -> None:
        if not units.items() <= self.units.items() and len(self.units) < MAX_CHANNELS:
            self.units, self._tuned_to = {**self.units, **units}, None

    def _score(self, blocks: Iterable[Block], clock: int, output: Output) -> None:
        parts: list[Readings] = [output.readings] if output.readings is not None else []
        try:
            for block in blocks:
                if block.channels is not self._tuned_to:
                    self.tune()
                while (rows := self._rows_until_a_stop(block, output)) < len(block.times):
                    first, block = block.split(rows)
                    parts.append(self._update(first, clock, output))
                parts.append(self._update(block, clock, output))
        finally:  # readings that were made must go out, whatever comes after them
            output.readings = Readings.concatenate(parts) if parts else None
        if self.latest["seq"] >= self._notes_due:
            self._pass_on_notes(output)

    def _rows_until_a_stop(self, block: Block, output: Output) -> int:
        """Return how many rows come before the next forecast, or the baseline's date."""
        rows = len(block.times)
        if self.monitor.baseline == OPEN_ENDED and self.monitor.progress < 1:
            past = block.times >= parse_time(self.settings.baseline)
            if past[0]:
                self._end_baseline(output)
            elif past.any():
                rows = int(past.argmax())
        if self.announcer.limits:
            rows = min(rows, max(self.forecast_due - self.latest["seq"], 1))
        return rows

    def _end_baseline(self, output: Output) -> None:
        with contextlib.suppress(ValueError):  # too few rows
            self.monitor.end_baseline()
        if self.monitor.progress < 1:
            self.monitor = new_monitor(self.settings.model_copy(update={"baseline": AUTO}))
            self.tune()
            output.notes.append(
                f'too few rows come before {self.settings.baseline}, so the baseline is "auto"'
            )

    def _update(self, block: Block, clock: int, output: Output) -> Readings:
        announcer, first = self.announcer, self.latest["seq"] + 1
        readings = self.monitor.update_many(
            block.values, block.times, inputs=block.channels, learn=not self.muted
        )
        last = readings.reading(-1)
        # A new or restored monitor has its own count.
        if offset := first + len(block.times) - 1 - last["seq"]:
            readings, last["seq"] = readings.renumbered(offset), last["seq"] + offset
        self.latest = {key: last[key] for key in _OF_A_READING}
        if not announcer.learned:
            announcer.conditions = [*map(str, self.monitor.condition_inputs)]
        if self.muted:
            announcer.pace.forget_time()
        else:
            defect = self.waves.defect and phrases.defect(self.waves.defect)
            output.events += announcer.follow(readings, first, clock, defect)
        if announcer.limits and last["seq"] >= self.forecast_due:
            self._forecast(last["seq"], block.times[-1].item())
        return readings

    def _forecast(self, seq: int, time: float) -> None:
        self.announcer.forecasts = limits.forecast(self.announcer.limits, self.monitor, seq, time)
        (then_seq, then), self.last_forecast = self.last_forecast, (seq, time)
        self.forecast_due = seq + limits.rows_until_forecast(seq - then_seq, time - then)

    def _read_notes(self) -> None:
        vibration, channels = self.settings.vibration, self.rows.channels
        self.notes = [*self.waves.notes, *self.monitor.notes]
        if vibration.group and channels and not vibration.zones(channels):
            self.notes.append("No channel is a velocity, so no zone applies.")
        self.announcer.conditions = [*map(str, self.monitor.condition_inputs)]

    def _pass_on_notes(self, output: Output) -> None:
        self._read_notes()
        notes = [f"{name!r} is left out: {why}" for name, why in self.monitor.ignored.items()]
        notes += self.notes
        output.notes += [note for note in notes if note not in self.said]
        self.said = notes
        self._notes_due = self.latest["seq"] + NOTES_ROWS * self.announcer.learned


def _labels(
    settings: AssetSettings, channels: Iterable[str], stated: Mapping[str, str]
) -> dict[str, phrases.Label]:
    """Return units and display names. A name outranks a pattern, and the config the input."""
    labels: dict[str, phrases.Label] = {}
    for channel in channels if settings.units or settings.names or stated else ():
        like = (unit for pattern, unit in settings.units.items() if matches(channel, [pattern]))
        if unit := settings.units.get(channel, next(like, stated.get(channel))):
            labels[channel] = {"unit": unit}
        if name := settings.names.get(channel):
            labels.setdefault(channel, {})["name"] = name
    return labels

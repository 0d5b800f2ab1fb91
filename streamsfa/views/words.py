"""Times, episodes and an asset's state as sentences, made of the fleet's phrases."""

from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from streamsfa.fleet import phrases
from streamsfa.fleet.output import Event, Forecast, Moment
from streamsfa.views.episodes import Episode
from streamsfa.views.overview import AssetState

DAY = 86_400
UNDATED = 365 * DAY  # a smaller time is a time of day, or counts from the start of a log
LAST_TIME = 253_402_128_000  # late in the year 9999
KINDS = {"alarm": "Alarm", "drift": "Drift", "sensor_fault": "Sensor fault"}


def zone(state: AssetState) -> tzinfo:
    """Return the zone in which an asset's times were read, so that they show as written."""
    return ZoneInfo(state.zone) if state.zone else UTC


def last_reading(state: AssetState) -> Moment:
    return Moment(seq=state.seq, time=state.time)


def clock(time: float, zone: tzinfo) -> str:
    """Return a time as a logbook would have it.

    >>> clock(1_790_000_000, ZoneInfo("Europe/Berlin")), clock(33_095, UTC), clock(90_000.5, UTC)
    ('2026-09-21 16:13:20', '09:11:35', 'day 2 01:00:00.5')
    """
    if not 0 <= time < LAST_TIME:
        return f"{time:.10g} s"
    if time >= UNDATED:
        return f"{datetime.fromtimestamp(time, zone):%Y-%m-%d %H:%M:%S}"
    text = f"{datetime.fromtimestamp(time, UTC):%H:%M:%S.%f}"[:-3].rstrip("0").rstrip(".")
    return f"day {int(time // DAY) + 1} {text}" if time >= DAY else text


def when(moment: Moment, zone: tzinfo, *, with_row: bool = False) -> str:
    """Return a reading's time, or its row if it has none."""
    row = f"row {moment['seq']:,}"
    if moment["time"] is None:
        return row
    return clock(moment["time"], zone) + f" ({row})" * with_row


def since(start: Moment, now: Moment, zone: tzinfo) -> str:
    """Name an earlier time as a person would.

    >>> now = Moment(seq=9, time=1_790_000_000)
    >>> [since(Moment(seq=1, time=now["time"] - hours * 3600), now, UTC) for hours in (2, 144, 240)]
    ['12:13', 'Tuesday', '11 September']
    """
    if start["time"] is None or now["time"] is None:
        return when(start, zone)
    if not UNDATED <= start["time"] <= now["time"] < min(start["time"] + UNDATED / 2, LAST_TIME):
        return when(start, zone)
    then, today = (datetime.fromtimestamp(time, zone) for time in (start["time"], now["time"]))
    days = (today.date() - then.date()).days
    return f"{then.day} {then:%B}" if days > 6 else f"{then:%A}" if days else f"{then:%H:%M}"


def lasted(start: Moment, end: Moment) -> str:
    """Return the length of time between two readings, or else of rows."""
    if start["time"] is None or end["time"] is None or end["time"] < start["time"] + 1:
        return phrases.counted(end["seq"] - start["seq"], "row")
    return phrases.spoken(end["time"] - start["time"])


def forecast(ahead: Forecast, now: Moment) -> str:
    """Word a forecast as of a later reading than the one at which it was made."""
    if ahead["in_rows"] or now["time"] is None or ahead["time"] is None:
        passed = float(now["seq"] - ahead["seq"])
    else:
        passed = max(now["time"] - ahead["time"], 0)
    earliest = max(ahead["earliest"] - passed, 0)
    latest = ahead["latest"] and max(ahead["latest"] - passed, 0)
    return phrases.forecast({**ahead, "earliest": earliest, "latest": latest})


def notice(event: Event, state: AssetState | None) -> str:
    """Return an event as a notification says it, after the asset's name."""
    if not event.needs_person or not event.contributors:
        return event.message
    state = state or AssetState(event.asset)
    now = Moment(seq=event.seq, time=event.time)
    first, *others = phrases.telling(event.contributors)
    labels = state.labels | event.labels
    lead = phrases.cause(first, labels, state.conditions)
    if event.trend and event.start:
        lead += f", and {event.trend} since {since(event.start, now, zone(state))}"
    if others:
        lead += f"; also {phrases.listed([phrases.name(c['sensor'], labels) for c in others])}"
    forecasts = [forecast(ahead, now) for ahead in event.forecasts[:1]]
    return "; ".join([lead, *_diagnosis(event), *forecasts])


def _diagnosis(trouble: Event | Episode | AssetState) -> list[str]:
    limits = [f"hard limit: {limit}" for limit in trouble.limits]
    return [trouble.defect, *limits] if trouble.defect else limits


def reasons(episode: Episode, state: AssetState) -> list[str]:
    """Say what was behind an episode. The values are those of its peak."""
    if episode.kind == "sensor_fault":
        return [episode.message]
    causes = [phrases.cause(sensor, state.labels) for sensor in episode.contributors]
    return [*_diagnosis(episode), *causes]


def told(episode: Episode, state: AssetState) -> str:
    """Tell an episode in one line, with its start, end and peak."""

    def at(moment: Moment) -> str:
        return when(moment, zone(state), with_row=True)

    kind = "Critical alarm" if episode.severity == "critical" else KINDS[episode.kind]
    text = f"{kind} {episode.number or ''}".rstrip() + f" from {at(episode.start)} to "
    end = episode.end
    text += f"{when(end, zone(state))}, for {lasted(episode.start, end)}" if end else "the end"
    text += ", then taken as normal" * episode.accepted
    text += f". At its peak, {at(episode.peak)}" if episode.peak else ""
    return ": ".join(filter(None, [text, "; ".join(reasons(episode, state))]))


def verdict(state: AssetState) -> str:
    """Sum up an asset in a few words."""
    if state.flagged or state.episode_kind:
        if state.limits:
            stopped = state.status == "idle"
            return "Stopped after a hard limit" if stopped else "It has reached a hard limit"
        if state.status == "idle":
            return f"Stopped during {'an alarm' if state.episode_kind == 'alarm' else 'a drift'}"
        if state.status == "alarm":
            return "Not running as it normally does"
        if state.status == "drifting":
            return "Drifting away from its healthy baseline"
        return "Back within its limits, but not for long yet"
    if state.silent:
        return _silence(state)
    if state.sensor_faults:
        return "A sensor needs attention; the others are still watched"
    if state.unseen and state.unseen[0] in ("alarm", "drift"):
        return f"The {state.unseen[0]} is over, but not acknowledged"
    if state.status == "learning":
        return f"Learning its baseline: {int(100 * state.progress)}%"
    if state.status == "idle":
        return "Stopped, so its rows are neither learned nor judged"
    worn = (state.wear or 0) > (state.wear_limit or float("inf"))
    return "Wear is over its limit, but has not lasted yet" if worn else "Within its limits"


def _silence(state: AssetState) -> str:
    return "Its logger repeats the same row" if state.frozen else "No data is coming in"


def signs(state: AssetState) -> Iterator[str]:
    """Yield what is the matter with an asset at its last reading, the most telling first."""
    yield from _diagnosis(state)
    blamed = [] if state.frozen and not state.flagged else state.contributors
    for index, sensor in enumerate(phrases.telling(blamed)):
        yield phrases.cause(sensor, state.labels, () if index else state.conditions)
    for channel, kind in state.sensor_faults.items():
        if not (state.frozen and kind == "stuck"):  # the logger is at fault, not each sensor
            yield phrases.fault(channel, kind, state.labels)


def outlook(state: AssetState) -> list[str]:
    """Return an asset's forecasts, the soonest first."""
    return [forecast(ahead, last_reading(state)) for ahead in state.forecasts]


def brief(state: AssetState) -> list[str]:
    """Return the findings for an asset's line in a list. There is always at least one."""
    found = list(signs(state))
    if not found or (state.status == "idle" and state.episode_kind):
        found.insert(0, verdict(state))
    if state.silent and _silence(state) not in found:
        found.insert(0, _silence(state))
    found[1:1] = outlook(state)[:1]
    return found

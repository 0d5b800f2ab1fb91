"""From the baseline's sample to a model: which channels to use, and what to tell the user."""

import math
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.features.embedding import choose_delay, choose_lags, embed
from streamsfa.monitor import channels as each
from streamsfa.monitor.baseline import MIN_ROWS, STRETCH
from streamsfa.monitor.calibration import calibrate
from streamsfa.monitor.decomposition import Rows, decompose
from streamsfa.monitor.signals import independent_samples, unseen
from streamsfa.monitor.state import Model, Table

GAP_SPACINGS = 5  # times the upper quartile of the spacings
NOISE_FLOOR = 1e-4  # of a channel's variance, so that exact relations leave room for rounding
MIN_MEMORY = 300  # rows
MEMORY_BASELINES = 1.25
PATIENCE = (1000, 10_000)  # rows of alarm before a new normal: twice the baseline, within these
DRIFT_PATIENCE = (200, 1000)  # rows over the wear limit: half the baseline, within these
MAX_LAGS = 7
ROWS_A_CHANNEL = 5  # with fewer, the limits have to be wide
NOTED_CHANNELS = 5
NOTED_DOUBT = 4.0  # a channel is named as too slow once its range may be twice that seen
SCARCE = "too few values in the baseline"


class Fit(NamedTuple):
    model: Model | None  # None if no channel can be used
    ignored: dict[Hashable, str]
    notes: list[str]


def fit(
    sample: Floats,
    stream: Table,
    inputs: Sequence[Hashable],
    order: Sequence[int],
    keep: Collection[Hashable],
) -> Fit:
    """Learn from the rows that `collect` gathered, with the channels in a canonical `order`."""
    spacings, values = sample[:, 0], np.ascontiguousarray(sample[:, 1:][:, order])
    rows, stride = int(stream["rows"][0]), int(stream["stride"][0])
    each.drop_wild(values)
    scarce = (values == values).sum(axis=0) < MIN_ROWS
    counting = each.counters(values) & np.array([inputs[i] not in keep for i in order])
    ignored = {
        inputs[i]: SCARCE if few else "a counter"
        for i, few, counter in zip(order, scarce, counting, strict=True)
        if few or counter
    }
    used = ~(scarce | counting)
    if not used.any():
        return Fit(None, ignored, ["No channel could be used, so the baseline starts again."])
    columns, values = np.asarray(order)[used], np.ascontiguousarray(values[:, used])
    each.drop_spikes(values)
    reaches = each.hold_sparse(values)
    each.drop_stuck(values)
    channels = each.profile(values, stride)
    channels["column"], channels["reach"] = columns, reaches

    spacing, longest_spacing = _spacing(spacings)
    gaps = np.isposinf(spacings) | (spacings < 0) | (spacings > longest_spacing)
    gaps[:: STRETCH if stride > 1 else len(gaps)] = True
    history = np.empty(0)
    if len(channels) == 1:
        channels, values, history = _embed(channels, values, gaps, stride)

    standard = _standardise(values, channels, gaps, rows)
    found = decompose(standard)
    features, summary = calibrate(standard, found)
    channels["z"] = standard.values[-1]
    lively = np.isfinite(channels["hold"]).sum()
    summary["freeze_limit"] = math.inf if len(columns) == 1 else each.freeze_limit(lively)
    summary["spacing"], summary["longest_spacing"] = spacing, longest_spacing
    summary["memory"] = max(MEMORY_BASELINES * rows, MIN_MEMORY)
    summary["patience"] = np.clip(2 * rows, *PATIENCE)
    summary["drift_patience"] = np.clip(rows // 2, *DRIFT_PATIENCE)

    doubt = unseen(standard.values, independent_samples(found.channel_slowness, rows))
    slow = [inputs[i] for i in columns[doubt[: len(columns)] > NOTED_DOUBT]]
    model = Model(channels, features, summary, found.weights, history)
    return Fit(model, ignored, _notes(slow, rows, len(columns)))


def _spacing(spacings: Floats) -> tuple[float, float]:
    """Return the usual seconds between rows, and the most that is not a gap."""
    known = np.sort(spacings[np.isfinite(spacings) & (spacings > 0)])
    if not len(known):
        return math.nan, math.inf
    longest = GAP_SPACINGS * float(known[len(known) * 3 // 4])
    return float(known[known <= longest].mean()), longest


def _embed(
    channels: Table, values: Floats, gaps: NDArray[np.bool_], stride: int
) -> tuple[Table, Floats, Floats]:
    """Make a vector of a lone sensor, from its own past."""
    room = min(len(values) // 10, STRETCH // 2 if stride > 1 else len(values))
    delay = min(choose_delay(values), max(room // 2, 1))
    lags = min(max(choose_lags(values, delay), 2), MAX_LAGS, room // delay)
    span = lags * delay
    embedded = embed(np.vstack([np.full((span, 1), np.nan), values]), lags, delay)
    rows = np.arange(len(values))
    since_gap = rows - np.maximum.accumulate(np.where(gaps, rows, 0))
    embedded[since_gap[:, None] < np.arange(0, span + 1, delay)] = np.nan
    lags = int(((embedded[:, 1:] == embedded[:, 1:]).sum(axis=0) >= MIN_ROWS).cumprod().sum())
    channels = channels.repeat(lags + 1)
    channels["lag"] = np.arange(lags + 1) * delay
    return channels, embedded[:, : lags + 1], values[::-1, 0][: lags * delay].copy()


def _standardise(values: Floats, channels: Table, gaps: NDArray[np.bool_], total: int) -> Rows:
    """Make complete rows, and move the channels' means to theirs."""
    varies = channels["deviation"] > 0
    observed = (values - channels["mean"]) / np.where(varies, channels["deviation"], np.inf)
    complete = (observed == observed).all(axis=1)
    noise = np.where(varies, NOISE_FLOOR, 1.0)
    if complete.sum() >= max(len(complete) / 2, MIN_ROWS):
        Z, follows = observed[complete], (~gaps & np.roll(complete, 1))[complete]
    else:
        Z, follows = each.interpolate(observed), ~gaps
        # Interpolated values are smoother than real ones, so what they lack counts as noise.
        steps = [each.mean_squares(np.diff(z, axis=0)[follows[1:]]) for z in (observed, Z)]
        noise = np.max([noise, 1 - each.mean_squares(Z), (steps[0] - steps[1]) / 2], axis=0)
    centre = Z.mean(axis=0)
    channels["mean"] += centre * channels["deviation"]
    return Rows(Z - centre, follows, noise, total)


def _notes(slow: list[Hashable], rows: int, channels: int) -> list[str]:
    notes = []
    if slow:
        more = f" and {len(slow) - NOTED_CHANNELS} more" if len(slow) > NOTED_CHANNELS else ""
        names = ", ".join(map(str, slow[:NOTED_CHANNELS])) + more
        notes.append(
            f"The baseline is too short to show how far {names} normally "
            f"{'wanders' if len(slow) == 1 else 'wander'}. Sudden changes there raise alarms, but "
            "slow ones count for little in wear; a longer baseline would judge them."
        )
    if rows < ROWS_A_CHANNEL * channels:
        notes.append(
            f"The baseline is short for its width ({rows} rows of {channels} channels), so the "
            "limits are wide and small faults may pass."
        )
    return notes

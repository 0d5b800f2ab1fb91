"""From the baseline's sample to a model: which channels to use, and what to tell the user."""

import math
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from streamsfa.core.frames import Floats
from streamsfa.features.embedding import choose_delay, choose_lags, embed
from streamsfa.monitor import channels as each
from streamsfa.monitor.baseline import MIN_ROWS, STRETCH
from streamsfa.monitor.calibration import Rows, calibrate
from streamsfa.monitor.state import Model, Table

GAP_SPACINGS = 5  # times the upper quartile of the spacings
NOISE_FLOOR = 1e-4  # of a channel's variance, so that exact relations leave room for rounding
MIN_MEMORY = 300  # rows
MEMORY_BASELINES = 0.8
PATIENCE = (1000, 10_000)  # rows of alarm before a new normal: twice the baseline, within these
DRIFT_PATIENCE = (50, 1000)  # rows over the wear limit: half the baseline, within these
MAX_LAGS = 7
ROWS_A_CHANNEL = 5  # with fewer, the limits have to be wide
SHORT_ALLOWANCE = 4.0  # a channel is named as too slow once its range may be twice that seen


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
        inputs[i]: "too few values in the baseline" if few else "a counter"
        for i, few, counter in zip(order, scarce, counting, strict=True)
        if few or counter
    }
    used = ~(scarce | counting)
    if not used.any():
        return Fit(None, ignored, ["No channel could be used, so the baseline starts again."])
    columns, values = np.asarray(order)[used], np.ascontiguousarray(values[:, used])
    each.drop_stuck(values)
    each.drop_spikes(values)
    channels = each.profile(values, stride)
    channels["column"] = columns

    spacing, longest_spacing = _spacing(spacings)
    gaps = np.isposinf(spacings) | (spacings < 0) | (spacings > longest_spacing)
    gaps[:: STRETCH if stride > 1 else len(gaps)] = True
    history = np.empty(0)
    if len(channels) == 1:
        channels, values, history = _embed(channels, values, gaps, stride)

    standard, noise = _standardise(values, channels, gaps)
    features, summary, weights, allowances = calibrate(standard, noise, rows)
    channels["z"] = standard.values[-1]
    lively = np.isfinite(channels["hold"]).sum()
    summary["freeze_limit"] = math.inf if len(columns) == 1 else each.freeze_limit(lively)
    summary["spacing"], summary["longest_spacing"] = spacing, longest_spacing
    summary["memory"] = max(MEMORY_BASELINES * rows, MIN_MEMORY)
    summary["patience"] = np.clip(2 * rows, *PATIENCE)
    summary["drift_patience"] = np.clip(rows // 2, *DRIFT_PATIENCE)

    slow = [inputs[i] for i in columns[allowances[: len(columns)] > SHORT_ALLOWANCE]]
    model = Model(channels, features, summary, weights, history)
    return Fit(model, ignored, _notes(slow, rows, len(columns)))


def _spacing(spacings: Floats) -> tuple[float, float]:
    """Return the usual seconds between rows, and the most that is not a gap."""
    known = np.sort(spacings[np.isfinite(spacings) & (spacings > 0)])
    if not len(known):
        return math.nan, math.inf
    longest = GAP_SPACINGS * float(known[len(known) * 3 // 4])
    return float(known[known <= longest].mean()), longest


def _embed(
    channels: Table, values: Floats, gaps: np.ndarray, stride: int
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


def _standardise(values: Floats, channels: Table, gaps: np.ndarray) -> tuple[Rows, Floats]:
    """Return complete, standardised rows, and the variance that each channel has beyond them."""
    varies = channels["deviation"] > 0
    observed = (values - channels["mean"]) / np.where(varies, channels["deviation"], np.inf)
    complete = (observed == observed).all(axis=1)
    noise = np.where(varies, NOISE_FLOOR, 1.0)
    if complete.sum() >= max(len(complete) / 2, MIN_ROWS):
        follows = (~gaps & np.roll(complete, 1))[complete]
        return Rows(observed[complete], follows), noise
    # Interpolated values are smoother than real ones, so what they lack counts as noise.
    filled = each.interpolate(observed)
    steps = [each.mean_squares(np.diff(z, axis=0)[~gaps[1:]]) for z in (observed, filled)]
    lacking = np.maximum(1 - each.mean_squares(filled), (steps[0] - steps[1]) / 2)
    return Rows(filled, ~gaps), np.maximum(noise, lacking)


def _notes(slow: list[Hashable], rows: int, channels: int) -> list[str]:
    notes = []
    if slow:
        notes.append(
            f"The baseline is too short to show how far {', '.join(map(str, slow))} normally "
            f"{'wanders' if len(slow) == 1 else 'wander'}. Sudden changes there raise alarms, but "
            "slow ones count for little in wear; a longer baseline would judge them."
        )
    if rows < ROWS_A_CHANNEL * channels:
        notes.append(
            f"The baseline is short for its width ({rows} rows of {channels} channels), so the "
            "limits are wide and small faults may pass."
        )
    return notes

"""What a baseline shows of each channel on its own, and which of its values to trust."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from streamsfa.core.frames import Floats
from streamsfa.core.jit import kernel
from streamsfa.monitor.baseline import STRETCH
from streamsfa.monitor.sensors import ABSURD, ERROR_CODE_DEVIATIONS, SAME, grid_of, is_error_code
from streamsfa.monitor.state import CHANNEL, Table

MIN_COUNTER_RISES = 16  # noise would make a sensor fall at least once in this many rises
SPIKE_WINDOW = 7  # its median sees past a burst of three rows
SPIKE_SHARE = 0.03  # of the rows; what comes more often is a state of the machine
SPIKE_SIZE = 4.0  # times the distance from that median which this share exceeds
SPARSE_SHARE = 1 / 3  # a channel is sparse if more of its values than this are followed by none
SPARSE_PATIENCE = 4  # times its usual silence, after which it is missing
WILD_FACTOR = 1e4  # times the baseline's largest magnitude
STUCK_FACTOR = 10  # a run this many times longer than any other is a stuck sensor
ROUND_BY_CHANCE = 0.01  # ten times the share of rows that start three round values by chance
SWITCH_LEVELS = 3  # a channel with no more distinct values is a switch, which may rest for ever


def counters(values: Floats) -> NDArray[np.bool_]:
    """Tell, for each column, whether it counts up, with at most a rare reset or wrap-around.

    >>> counters(np.column_stack([np.arange(100.0) % 64, np.sin(np.arange(100.0))]))
    array([ True, False])
    """
    found = np.zeros(values.shape[1], bool)
    with np.errstate(invalid="ignore"):
        falls = (values[1:] < values[:-1]).sum(axis=0)
    for index in np.flatnonzero(falls * MIN_COUNTER_RISES < len(values)):
        steps = np.diff(values[np.isfinite(values[:, index]), index])
        rises, resets = steps[steps > 0], -steps[steps < 0]
        found[index] = len(rises) >= MIN_COUNTER_RISES * (1 + len(resets)) and bool(
            np.all(resets > MIN_COUNTER_RISES / 2 * np.median(rises))
        )
    return found


def freeze_limit(channels: int) -> float:
    """Return how many of so many channels must stop together for that to be the machine's doing."""
    return max(2, channels / 2)


@kernel
def drop_wild(values: Floats) -> None:
    """Replace absurd values, and error codes far from a channel's other values, with NaN."""
    for i in range(values.shape[1]):
        count, mean, squares = 0, 0.0, 0.0
        for t in range(len(values)):
            value = values[t, i]
            if not abs(value) < ABSURD:
                values[t, i] = np.nan
            elif not is_error_code(value):
                count += 1
                change = value - mean
                mean += change / count
                squares += change * (value - mean)
        reach = ERROR_CODE_DEVIATIONS * np.sqrt(squares / max(count, 1))
        for t in range(len(values)):
            if is_error_code(values[t, i]) and abs(values[t, i] - mean) > reach:
                values[t, i] = np.nan


@kernel
def _runs(values: Floats) -> NDArray[np.int64]:
    """Return each column's longest run of equal values, the next longest, and the rows at which
    the longest starts and stops."""
    found = np.zeros((4, values.shape[1]), np.int64)
    for i in range(values.shape[1]):
        last, run, start = np.nan, 0, 0
        for t in range(len(values) + 1):
            if t < len(values) and (values[t, i] == last or np.isnan(values[t, i])):
                run += values[t, i] == last
                continue
            found[1, i] = max(found[1, i], min(run, found[0, i]))
            if run > found[0, i]:
                found[0, i], found[2, i], found[3, i] = run, start, t
            last, run, start = values[min(t, len(values) - 1), i], 1, t
    return found


@kernel
def _first_grids(values: Floats, top_grids: Floats) -> Floats:
    """Return the coarsest grid that each column's values keep landing on, three in a row."""
    grids = np.zeros(values.shape[1])
    for i in range(values.shape[1]):
        last, grid, earlier_grid, votes = np.nan, 0.0, 0.0, 0
        for t in range(len(values)):
            if values[t, i] != last and not np.isnan(values[t, i]):
                last = values[t, i]
                newest = grid_of(last, top_grids[i])
                shared, grid, earlier_grid = min(newest, grid, earlier_grid), newest, grid
                votes += shared > grids[i]
                if shared > grids[i] and votes > 1 + ROUND_BY_CHANCE * t:
                    grids[i], votes = shared, 0
    return grids


def _levels(values: Floats) -> NDArray[np.int64]:
    levels: NDArray[np.int64] = 1 + (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0)
    return levels


def hold_sparse(values: Floats) -> NDArray[np.int64]:
    """Carry forward the values of channels that are logged less often than the rest.

    Returns how many rows each channel's values may be carried.
    """
    reaches, rows = np.zeros(values.shape[1], np.int64), np.arange(len(values))
    for i in np.flatnonzero(np.isnan(values).mean(axis=0) > SPARSE_SHARE):
        known = values[:, i] == values[:, i]
        silences = np.diff(rows[known]) - 1
        if np.mean(silences > 0) > SPARSE_SHARE:
            reaches[i] = SPARSE_PATIENCE * np.quantile(silences, 0.9)
            latest = np.maximum.accumulate(np.where(known, rows, 0))
            values[:, i] = np.where(rows - latest <= reaches[i], values[latest, i], np.nan)
    return reaches


def drop_stuck(values: Floats) -> None:
    """Replace with NaN the one long stretch in which a lively sensor stood still on its own."""
    longest, second, start, stop = _runs(values)
    stuck = (longest > STUCK_FACTOR * (second + 1)) & (second > 0)
    if 0 < stuck.sum() < freeze_limit(values.shape[1]):
        for i in np.flatnonzero(stuck & (_levels(values) > STUCK_FACTOR)):
            values[start[i] : stop[i], i] = np.nan


def drop_spikes(values: Floats) -> None:
    """Replace with NaN the values that stand far out from their neighbours in time."""
    half = SPIKE_WINDOW // 2
    filled = interpolate(values)
    padded = np.concatenate([filled[half:0:-1], filled, filled[-2 : -half - 2 : -1]])
    medians = np.sort(sliding_window_view(padded, SPIKE_WINDOW, axis=0))[..., half]
    distances = np.abs(filled - medians)
    ranked = np.sort(distances, axis=0)
    # A quantised or held channel mostly equals the median, so its usual jump counts as well.
    usual_jump = ranked[-((ranked > 0).sum(axis=0) // 2) - 1, np.arange(values.shape[1])]
    scale = np.maximum(ranked[-1 - int(SPIKE_SHARE * len(ranked))], usual_jump)
    values[distances > SPIKE_SIZE * scale] = np.nan


def interpolate(values: Floats) -> Floats:
    """Fill each column's NaN from the values on either side."""
    filled, missing, rows = values.copy(), np.isnan(values), np.arange(len(values))
    for i in np.flatnonzero(missing.any(axis=0)):
        filled[:, i] = np.interp(rows, rows[~missing[:, i]], values[~missing[:, i], i])
    return filled


def mean_squares(values: Floats) -> Floats:
    """Return each column's mean square over the values that it has, or zero if it has none."""
    known = values == values
    squares: Floats = (values**2).sum(axis=0, where=known) / np.maximum(known.sum(axis=0), 1)
    return squares


def profile(values: Floats, stride: int) -> Table:
    """Describe each column of a cleaned sample, which holds one stretch in `stride`."""
    channels = np.zeros(values.shape[1], CHANNEL)
    filled = interpolate(values)
    magnitude = np.abs(filled).max(axis=0)
    mean = filled[0] + (values - filled[0]).mean(axis=0, where=values == values)
    deviation = np.sqrt(mean_squares(values - mean))
    varies = deviation > SAME * magnitude
    longest = _runs(values)[0]
    hold = np.where(longest >= STRETCH, longest * stride, longest)
    top_grid = 10 ** np.ceil(np.log10(np.where(varies, deviation, 1)))

    channels["mean"], channels["deviation"] = mean, deviation * varies
    channels["step"] = np.sqrt(mean_squares(np.diff(filled, axis=0)))
    channels["ceiling"] = np.where(varies, np.minimum(WILD_FACTOR * magnitude, ABSURD), ABSURD)
    channels["hold"] = np.where(varies & (_levels(values) > SWITCH_LEVELS), hold, np.inf)
    channels["top_grid"], channels["first_grid"] = top_grid, _first_grids(values, top_grid)
    channels["last"] = filled[-1]
    return channels

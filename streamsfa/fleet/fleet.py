"""`Fleet`: a monitor for each asset. The daemon, `analyze` and Spark all run this."""

import math
from collections.abc import Callable, KeysView
from typing import Any

from streamsfa.fleet import saved
from streamsfa.fleet.asset import Asset
from streamsfa.fleet.output import Output
from streamsfa.fleet.settings import AssetSettings
from streamsfa.monitor.monitor import Monitor
from streamsfa.monitor.readings import STATUSES
from streamsfa_connectors.records import Records, Reject, Waveform

MAX_ASSETS = 20_000  # in one process; a wrong topic pattern must not use up its memory
MAX_NAME = 256  # characters


class Fleet:
    """Turns records into readings and events. It does no I/O and never looks at a clock.

    Results depend on the order of the rows and of the calls to `flush` and `rebaseline`, and not
    on how the rows were cut into batches.

    Examples
    --------
    >>> import numpy as np
    >>> fleet = Fleet(lambda asset: AssetSettings(baseline=200))
    >>> values = np.random.default_rng(0).normal(size=(300, 2))
    >>> records = Records("pump", ("flow", "head"), values, times=np.arange(300.0))
    >>> fleet.feed(records).events[0].kind
    'baseline_learned'
    >>> fleet.feed(Records("pump", ("flow", "head"), values[-1:], np.array([299.0]))).dropped
    {'repeated': 1}

    """

    def __init__(self, settings_for: Callable[[str], AssetSettings]) -> None:
        self._settings_for = settings_for
        self._assets: dict[str, Asset] = {}
        self._pending: dict[str, Asset] = {}

    @property
    def assets(self) -> KeysView[str]:
        return self._assets.keys()

    def monitor(self, asset: str) -> Monitor:
        """Return an asset's monitor, to be read only. A rebaseline replaces it."""
        return self._known(asset).monitor

    def ignored(self, asset: str) -> dict[str, str]:
        """Return the fields that are not in an asset's model, each with the reason."""
        known = self._known(asset)
        return known.rows.left_out | {str(name): why for name, why in known.monitor.ignored.items()}

    def standing(self, asset: str) -> dict[str, Any]:
        """Return the `seq`, `time` and `status` of the latest reading, and any open `episode`."""
        known = self._known(asset)
        return {
            "seq": known.seq,
            "time": None if math.isnan(known.time) else known.time,
            "status": STATUSES[known.status],
            "episode": None if known.episodes.alarm_since is None else known.episodes.count,
        }

    def feed(self, item: Records | Waveform) -> Output:
        """Take in the next input. What cannot be used comes back in `rejects`; nothing raises."""
        output = Output(item.asset, backlog=item.backlog)
        try:
            asset = self._assets.get(item.asset) or self._add(item.asset)
            asset.feed(item, output)
        except Exception as error:  # whatever one asset does, the others go on
            scored = output.readings.rows if output.readings else 0
            rows = len(item.values) - scored if isinstance(item, Records) else 1
            _refuse(output, error, rows)
        self._track(item.asset)
        return output

    def pending(self) -> dict[str, float]:
        """Return the assets with a row still being joined, and how long to wait for each.

        Call `flush` when such an asset has had no input for that many seconds.
        """
        return {name: asset.rows.joiner.wait for name, asset in self._pending.items()}

    def flush(self, asset: str) -> Output:
        """Score an asset's rows that are still being joined, with the values that it has."""
        known, output = self._known(asset), Output(asset)
        rows = known.rows.joiner.open
        try:
            known.flush(output)
        except Exception as error:
            _refuse(output, error, rows)
        self._track(asset)
        return output

    def rebaseline(self, asset: str) -> Output:
        """Learn a new baseline from an asset's next rows, as after a repair."""
        output = self.flush(asset)
        self._known(asset).rebaseline(output)
        return output

    def dump(self, asset: str) -> bytes:
        """Return an asset's whole state, in a versioned format. This changes no result."""
        return saved.dump(self._known(asset))

    def restore(self, asset: str, data: bytes) -> None:
        """Carry on from `dump`, or raise a ValueError that says why that cannot be."""
        self._assets[asset] = saved.restore(asset, data, self._settings_for(asset))
        self._track(asset)

    def _add(self, name: str) -> Asset:
        if len(name) > MAX_NAME:
            raise ValueError(f"an asset's name may have {MAX_NAME} characters, not {len(name):,}")
        if len(self._assets) >= MAX_ASSETS:
            raise ValueError(
                f"there are already {MAX_ASSETS:,} assets, the most that one process takes; "
                "check where asset names come from, or use Spark"
            )
        asset = self._assets[name] = Asset(name, self._settings_for(name))
        return asset

    def _known(self, name: str) -> Asset:
        if name not in self._assets:
            raise ValueError(f"there is no asset named {name!r}")
        return self._assets[name]

    def _track(self, name: str) -> None:
        asset = self._assets.get(name)
        if asset and asset.rows.joiner.open:
            self._pending[name] = asset
        else:
            self._pending.pop(name, None)


def _refuse(output: Output, error: Exception, rows: int) -> None:
    reason = str(error) if isinstance(error, ValueError) else f"internal error: {error!r}"
    output.rejects.append(Reject(output.asset[:MAX_NAME], reason))
    output.drop("refused", max(rows, 1))

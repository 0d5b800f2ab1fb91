"""`Fleet`: a monitor for each asset. The daemon, `analyze` and Spark all run this."""

import heapq
from collections.abc import Callable, KeysView
from typing import Any

from streamsfa.fleet import phrases, saved
from streamsfa.fleet.asset import Asset
from streamsfa.fleet.output import Output
from streamsfa.fleet.settings import AssetSettings
from streamsfa.monitor.monitor import Monitor
from streamsfa_connectors.records import Records, Reject, Waveform

MAX_ASSETS = 20_000  # in one process; a wrong topic pattern must not use up its memory
MAX_NAME = 256  # characters
GIVING_WAY = 20  # one asset in so many goes at once, so that the search for them is rare
FEW_ROWS = 500  # an asset with more never gives way, though it may be within a long baseline


class Fleet:
    """Turns records into readings and events. It does no I/O and never looks at a clock.

    Results depend on the order of the rows and of the other calls, and not on how the rows were
    cut into batches.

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
        self._young: dict[str, Asset] = {}  # those with few rows and no model yet, oldest first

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

    def spectra(self, asset: str) -> list[dict[str, Any]]:
        """Return an asset's latest spectra beside its baseline's. Any thread may call this."""
        return self._known(asset).waves.spectra()

    def standing(self, asset: str) -> dict[str, Any]:
        """Return where an asset stands, as fields of an `AssetState`."""
        known = self._known(asset)
        return {
            **known.latest,
            **known.announcer.standing(),
            "progress": known.monitor.progress,
            "notes": known.notes,
            "ignored": self.ignored(asset),
            "misfit": misfit(known.misfits),
            "undoable": known.earlier and known.earlier.command,
        }

    def feed(self, item: Records | Waveform) -> Output:
        """Take in the next input. What cannot be used comes back in `rejects`; nothing raises."""
        output = Output(item.asset, backlog=item.backlog)
        asset = self._assets.get(item.asset)
        try:
            asset = asset or self._add(item.asset)
            asset.feed(item, output)
        except Exception as error:  # whatever one asset does, the others go on
            scored = output.readings.rows if output.readings else 0
            rows = len(item.values) - scored if isinstance(item, Records) else 1
            _refuse(output, error, rows)
        if asset:
            self._track(asset)
        return output

    def make_room(self) -> list[Output]:
        """If the fleet is full, remove some assets that have no model, those with the fewest rows.

        A process that runs for months calls this before a new asset, so that junk names, as from
        a topic with a message's id in it, cannot lock real assets out.
        """
        if len(self._assets) < MAX_ASSETS:
            return []
        count = MAX_ASSETS // GIVING_WAY or 1
        least = heapq.nsmallest(count, self._young.values(), lambda asset: asset.latest["seq"])
        why = "gave way to a new asset, having sent too little for a model"
        return [self.remove(asset.name, why) for asset in least]

    def is_pending(self, asset: str) -> bool:
        return asset in self._pending

    def pending(self) -> dict[str, float]:
        """Return the assets with rows that wait for more input, and how long to wait for each.

        Call `flush` when such an asset has had no input for that many seconds.
        """
        return {name: asset.rows.joiner.wait for name, asset in self._pending.items()}

    def flush(self, asset: str) -> Output:
        """Score an asset's rows that still wait, with the values that it has."""
        known, output = self._known(asset), Output(asset)
        rows = known.rows.open
        try:
            known.flush(output)
        except Exception as error:
            _refuse(output, error, rows)
        self._track(known)
        return output

    def rebaseline(self, asset: str, note: str | None = None) -> Output:
        """Learn a new baseline from an asset's next rows, as after a repair."""
        output = self.flush(asset)
        self._known(asset).rebaseline(output, note)
        return output

    def accept(self, asset: str, note: str | None = None) -> Output:
        """Learn an asset's open or last episode as normal, or raise a ValueError."""
        known, output = self._known(asset), Output(asset)
        known.accept(output, note)
        return output

    def undo(self, asset: str, note: str | None = None) -> Output:
        """Take back an asset's last `accept` or `rebaseline`, or raise a ValueError."""
        known, output = self._known(asset), Output(asset)
        known.undo(output, note)
        return output

    def mute(self, asset: str, muted: bool = True) -> None:
        """While an asset is muted, its rows are judged but teach nothing and make no events."""
        self._known(asset).muted = muted

    def remove(self, asset: str, why: str = "removed") -> Output:
        """Forget an asset. If it sends again, it starts as a new one."""
        known, output = self._known(asset), Output(asset)
        output.events += known.announcer.start_again(known.now, "ended by its removal", False)
        known.announce("removed", why, output)
        for assets in (self._assets, self._pending, self._young):
            assets.pop(asset, None)
        return output

    def report_hole(self, asset: str, cause: str, rows: int | None) -> Output:
        """Announce rows that a source knows to be lost. The asset need not have sent any."""
        output = Output(asset)
        try:
            known = self._assets.get(asset) or self._add(asset)
        except ValueError as error:
            _refuse(output, error, rows or 1)
            return output
        known.announcer.pace.forget_time()
        what = f"{'rows' if rows is None else phrases.counted(rows, 'row')} missing: {cause}"
        if not known.muted:
            output.events.append(known.announcer.hole(known.now, rows, what))
        return output

    def report_interruption(self, asset: str, time: float, cause: str) -> None:
        """Take note that an asset's source was away until `time`, which explains a hole."""
        announcer = self._known(asset).announcer
        announcer.interruption = time, cause
        announcer.pace.interrupt()

    def dump(self, asset: str) -> bytes:
        """Return an asset's whole state, in a versioned format. This changes no result."""
        return saved.dump(self._known(asset))

    def restore(self, asset: str, data: bytes) -> None:
        """Carry on from `dump`, or raise a ValueError if that is damaged.

        Settings that do not fit the model are not applied, and `standing` has them as `misfit`.
        """
        known = self._assets[asset] = saved.restore(asset, data, self._settings_for(asset))
        self._young[asset] = known
        self._track(known)

    def _add(self, name: str) -> Asset:
        if len(name) > MAX_NAME:
            raise ValueError(f"an asset's name may have {MAX_NAME} characters, not {len(name):,}")
        if len(self._assets) >= MAX_ASSETS:
            raise ValueError(
                f"there are already {MAX_ASSETS:,} assets, the most that one process takes; "
                "check where asset names come from, or use Spark"
            )
        asset = self._assets[name] = self._young[name] = Asset(name, self._settings_for(name))
        return asset

    def _known(self, name: str) -> Asset:
        if name not in self._assets:
            raise ValueError(f"there is no asset named {name!r}")
        return self._assets[name]

    def _track(self, asset: Asset) -> None:
        if asset.pending:
            self._pending[asset.name] = asset
        else:
            self._pending.pop(asset.name, None)
        if asset.announcer.learned or asset.earlier or asset.latest["seq"] > FEW_ROWS:
            self._young.pop(asset.name, None)


def misfit(changes: list[str]) -> str | None:
    """Return what to tell a person of changes to the config that a model cannot take."""
    if not changes:
        return None
    return (
        f"the config does not fit its model: {'; '.join(changes)}. The model is kept: undo the "
        "change, or rebaseline this asset to learn under the new settings"
    )


def _refuse(output: Output, error: Exception, rows: int) -> None:
    reason = str(error) if isinstance(error, ValueError) else f"internal error: {error!r}"
    output.rejects.append(Reject(output.asset[:MAX_NAME], reason))
    output.drop("refused", max(rows, 1))

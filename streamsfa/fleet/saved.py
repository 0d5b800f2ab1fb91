"""An asset's saved form, and whether it fits today's settings."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamsfa.core import archive
from streamsfa.fleet.asset import Asset
from streamsfa.fleet.clock import Clock
from streamsfa.fleet.episodes import Episodes
from streamsfa.fleet.fields import why_left_out
from streamsfa.fleet.settings import AssetSettings
from streamsfa.fleet.waves import Stream
from streamsfa.monitor.monitor import Monitor

KIND = "asset"
_SHAPING = ("baseline", "idle", "n_components", "vibration")  # what a model was learned under


def dump(asset: Asset) -> bytes:
    """Serialise all that is needed to carry on."""
    rows = asset.rows
    fields = {
        "settings": asset.settings.model_dump(mode="json"),
        "seq": asset.seq,
        "time": asset.time,
        "status": asset.status,
        "earlier": asset.earlier,
        "said": asset.said,
        "channels": rows.channels,
        "left_out": rows.left_out,
        "episodes": dataclasses.asdict(asset.episodes),
        "streams": [(key, s.start, s.windows) for key, s in asset.streams.items()],
    }
    parts = {"clock": rows.clock.arrays(), "joiner": rows.joiner.arrays()}
    for number, stream in enumerate(asset.streams.values()):
        parts[f"stream{number}"] = stream.clock.arrays() | {"leftover": stream.leftover}
    arrays = {f"{part}.{name}": array for part in parts for name, array in parts[part].items()}
    arrays["monitor.saved"] = np.frombuffer(asset.monitor.to_bytes(), np.uint8)
    return archive.pack(KIND, fields, arrays)


def restore(name: str, data: bytes, settings: AssetSettings) -> Asset:
    """Undo `dump`, or raise a ValueError that says why `settings` do not fit the model."""
    fields, arrays = archive.unpack(KIND, data)
    parts: dict[str, dict[str, NDArray[Any]]] = {}
    for key, array in arrays.items():
        part, _, entry = key.partition(".")
        parts.setdefault(part, {})[entry] = array

    asset = Asset(name, settings)
    asset.seq, asset.time, asset.earlier = fields["seq"], fields["time"], fields["earlier"]
    asset.status, asset.said = fields["status"], fields["said"]
    asset.episodes = Episodes.from_fields(fields["episodes"])
    asset.rows.channels, asset.rows.left_out = tuple(fields["channels"]), fields["left_out"]
    asset.rows.clock.load(parts["clock"])
    asset.rows.joiner.load(parts["joiner"])
    for number, (channels, start, windows) in enumerate(fields["streams"]):
        clock = Clock()
        clock.load(parts[f"stream{number}"])
        leftover = parts[f"stream{number}"]["leftover"]
        asset.streams[tuple(channels)] = Stream(leftover, start, windows, clock)

    stored = AssetSettings.model_validate(fields["settings"])
    if stored != settings and asset.seq == asset.earlier:  # nothing is learned, so anything fits
        asset.start_again(settings)
        return asset
    if misfits := _misfits(asset, stored):
        raise ValueError(
            f"the settings of {name!r} do not fit its stored model: {'; '.join(misfits)}. "
            "Undo the change, or rebaseline the asset to learn under the new settings"
        )
    asset.monitor = Monitor.from_bytes(parts["monitor"]["saved"].tobytes())
    asset.monitor.sensitivity = settings.sensitivity
    return asset


def _misfits(asset: Asset, stored: AssetSettings) -> list[str]:
    was, now, rows = stored.model_dump(), asset.settings.model_dump(), asset.rows
    return [
        *(
            f"{key} was {was[key]!r} and is {now[key]!r}"
            for key in _SHAPING
            if was[key] != now[key]
        ),
        *(
            f"{name!r} is in the model and is now left out"
            for name in rows.channels
            if why_left_out(name, asset.settings) and not why_left_out(name, stored)
        ),
        *(
            f"{name!r} was left out and is now kept"
            for name in rows.left_out
            if why_left_out(name, stored) and not why_left_out(name, asset.settings)
        ),
    ]

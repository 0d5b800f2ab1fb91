"""Which of a config's changes a model that has learned can take."""

from collections.abc import Collection, Hashable
from typing import Any

from streamsfa.fleet.fields import matches, why_left_out
from streamsfa.fleet.settings import AUTO, AssetSettings


def reconcile(
    was: AssetSettings,
    wanted: AssetSettings,
    channels: Collection[str],
    unused: Collection[Hashable],
) -> tuple[AssetSettings, list[str]]:
    """Return `wanted` less the changes that do not fit, and those changes in words.

    The model was learned under `was`, from `channels`, of which it found `unused` to be no use.
    """
    kept: dict[str, Any] = {}
    misfits = []
    for key in ("baseline", "conditions", "n_components"):
        old, new = getattr(was, key), getattr(wanted, key)
        if old != new:
            kept[key] = old
            if new != AUTO:  # which asks for no baseline in particular
                misfits.append(f"{key} was {_written(old)} and is {_written(new)}")
    if was.vibration.shaping != wanted.vibration.shaping:
        kept["vibration"] = was.vibration
        old, new = was.vibration.model_dump(), wanted.vibration.model_dump()
        misfits += [
            f"vibration.{key} was {_written(old[key])} and is {_written(new[key])}"
            for key in old
            if old[key] != new[key]
        ]
    for name in channels:
        if name not in unused and why_left_out(name, wanted) not in (None, why_left_out(name, was)):
            misfits.append(f"{name!r} is in the model and is now left out")
        elif name in unused and matches(name, wanted.keep) and not matches(name, was.keep):
            misfits.append(f"{name!r} was left out of the model and is now kept")
        else:
            continue
        kept |= {"keep": was.keep, "exclude": was.exclude}
    return wanted.model_copy(update=kept) if kept else wanted, misfits


def _written(value: object) -> str:
    return "not set" if value is None else repr([*value] if isinstance(value, tuple) else value)

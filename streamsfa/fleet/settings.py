"""How one asset is monitored: the config's `[monitor]` table. Imports nothing heavy."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from streamsfa.monitor.durations import seconds

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class VibrationSettings(BaseModel):
    """How waveforms become rows of features."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    sample_rate: Positive | None = None  # in Hz, for input that does not state it
    window: Annotated[int, Field(gt=0)] | None = None  # samples a row, of a continuous stream


class AssetSettings(BaseModel):
    """The monitor's options, and which fields it sees."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    baseline: int | str = 500
    sensitivity: Positive = 1.0
    idle: str | None = None
    n_components: Annotated[int, Field(gt=0)] = 3
    include: tuple[str, ...] = ()  # kept although they look like counters or housekeeping
    exclude: tuple[str, ...] = ()
    vibration: VibrationSettings = VibrationSettings()

    @field_validator("baseline", mode="plain")
    @classmethod
    def _rows_or_duration(cls, baseline: Any) -> int | str:
        if isinstance(baseline, str):
            seconds(baseline)
            return baseline
        if type(baseline) is int and baseline > 1:
            return baseline
        raise ValueError(f'{baseline!r} is neither a count of rows nor a duration such as "7d"')

"""Centrifugal pumps on variable-speed drives, with the ailments that a plant would meet."""

import math
import random
from dataclasses import dataclass
from typing import Literal

ROW_SECONDS = 60
DAY = 86_400 // ROW_SECONDS  # rows
SENSORS = {  # and the decimals that each is logged with
    "speed_rpm": 0,
    "flow_m3h": 2,
    "pressure_bar": 3,
    "current_A": 2,
    "vibration_mm_s": 3,
    "bearing_temp_C": 2,
}
WEAR_ROWS = 2 * DAY  # by then a bearing is well worn; it nears its worst and never passes it

Ailment = Literal["bearing", "cavitation", "stuck"]


@dataclass
class _Wander:
    """Noise of unit variance that forgets its past in about `rows` rows."""

    rows: float
    value: float = 0.0

    def step(self, noise: float) -> float:
        memory = math.exp(-1 / self.rows)
        self.value = memory * self.value + math.sqrt(1 - memory**2) * noise
        return self.value


class Pump:
    """An endless supply of rows, a minute apart. The `ailment` sets in at row `onset`."""

    def __init__(self, seed: int, ailment: Ailment | None = None, onset: int = 0) -> None:
        self._random = random.Random(seed)
        self._ailment, self._onset = ailment, onset
        self._size = self._random.uniform(0.7, 1.4)
        self._demand, self._valves, self._air = _Wander(30), _Wander(12), _Wander(90)
        self._turbulence = _Wander(3)
        self._heat = 24.0  # of the bearing, above the room
        self._last: dict[str, float] = {}
        self.rows = 0

    def step(self) -> dict[str, float]:
        """Return the next row."""
        noise = self._random.gauss
        ailment = self._ailment if self.rows >= self._onset else None
        age = (self.rows - self._onset) / WEAR_ROWS
        damage = 1 - math.exp(-(age**2)) if ailment == "bearing" else 0.0
        cavitating = ailment == "cavitation"
        daylight = math.sin(2 * math.pi * self.rows / DAY)

        # The affinity laws: flow follows speed, head its square, and power its cube.
        speed = 0.85 + 0.04 * daylight + 0.03 * self._demand.step(noise())
        opening = 1 + 0.025 * self._valves.step(noise())
        flow = speed * opening * (1 - cavitating * (0.08 + 0.015 * noise()))
        head = speed**2 * (1.25 - 0.25 * opening**2) * (1 - cavitating * (0.05 + 0.02 * noise()))
        power = 0.2 + 0.8 * speed**2 * flow + 0.01 * damage
        shaking = 1.9 * speed * (1 + 0.03 * self._turbulence.step(noise()))
        self._heat += (14 + 14 * power + 9 * damage - self._heat) / 15
        room = 21 + 1.5 * daylight + 0.4 * self._air.step(noise())

        row = {
            "speed_rpm": 1480 * speed + 1.5 * noise(),
            "flow_m3h": self._size * (38 * flow + 0.15 * noise()),
            "pressure_bar": 5.6 * head + 0.015 * noise(),
            "current_A": self._size * (17 * power + 0.06 * noise()),
            "vibration_mm_s": shaking * (1 + 1.1 * damage + cavitating * (0.3 + 0.1 * noise())),
            "bearing_temp_C": room + self._heat + 0.08 * noise(),
        }
        if ailment == "stuck":
            row["pressure_bar"] = self._last.get("pressure_bar", row["pressure_bar"])
        self._last = {name: round(row[name], decimals) for name, decimals in SENSORS.items()}
        self.rows += 1
        return self._last

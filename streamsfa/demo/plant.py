"""A few pumps, each with a logger that appends to a CSV file."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from streamsfa.demo.pumps import DAY, ROW_SECONDS, SENSORS, Ailment, Pump

BASELINE = 2 * DAY  # rows; it spans the daily cycle
PAST = 5 * DAY  # rows that the logs hold already when the demo starts
ROWS_A_SECOND = 20


@dataclass(frozen=True)
class Role:
    """What happens to one pump. Rows count from the start of the logs."""

    story: str
    ailment: Ailment | None = None
    onset: int = 0
    installed: int = 0


ROLES = {
    "feed-pump": Role("is healthy"),
    "cooling-pump": Role(
        "has a bearing that began to wear two days ago", "bearing", PAST - 2 * DAY
    ),
    "booster-pump": Role("is about to cavitate", "cavitation", PAST + 8 * ROWS_A_SECOND),
    "transfer-pump": Role("has a pressure sensor that is about to stick", "stuck", PAST + 1),
    "spare-pump": Role("is new, and still learning its baseline", installed=PAST - DAY // 4),
}
PAST_ROWS = sum(PAST - role.installed for role in ROLES.values())


class Plant:
    """Writes `<pump>.csv` files in a folder."""

    def __init__(self, folder: Path) -> None:
        self._pumps = {
            name: Pump(seed, role.ailment, role.onset)
            for seed, (name, role) in enumerate(ROLES.items())
        }
        self._folder = folder
        self._start = (time.time() // ROW_SECONDS - PAST) * ROW_SECONDS
        for name in ROLES:
            (folder / f"{name}.csv").write_text(",".join(["time", *SENSORS]) + "\n")

    def run_until(self, rows: int) -> None:
        """Log every pump up to this row."""
        for name, pump in self._pumps.items():
            with (self._folder / f"{name}.csv").open("a") as log:
                for row in range(pump.rows, rows):
                    values = pump.step().values()
                    if row >= ROLES[name].installed:
                        moment = datetime.fromtimestamp(self._start + row * ROW_SECONDS, UTC)
                        print(moment.isoformat(), *values, sep=",", file=log)

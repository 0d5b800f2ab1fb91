"""Made-up readings, for tests of what comes after the monitor."""

import numpy as np

from streamsfa.monitor import readings as r

COLUMNS = {
    "seq": r.SEQ,
    "time": r.TIME,
    "status_code": r.STATUS,
    "score": r.SCORE,
    "wear": r.WEAR,
    "wear_limit": r.WEAR_LIMIT,
    "adopted": r.ADOPTED,
    "statistics": slice(r.FIRST_STATISTIC, r.FIRST_INDEX),
    "top_index": slice(r.FIRST_INDEX, r.FIRST_SHARE),
    "top_share": slice(r.FIRST_SHARE, r.FIRST_SLOW),
    "severity_code": r.SEVERITY,
}


def readings_of(inputs, observed, **named):
    """Make readings from arrays that are named as their attributes are. The rest are blank."""
    slow = named.pop("slow", np.full((len(observed), 3), np.nan))
    faults = named.pop("fault_code", np.zeros(observed.shape, np.uint8))
    expected = np.broadcast_to(named.pop("expected", np.nan), observed.shape)
    table = np.hstack([np.full((len(observed), r.FIRST_SLOW), np.nan), slow])
    table[:, [r.SEQ, r.STATUS, r.SEVERITY]], table[:, COLUMNS["top_index"]] = 0, -1
    for name, column in named.items():
        table[:, COLUMNS[name]] = column
    return r.Readings(inputs, observed, expected, table, faults)

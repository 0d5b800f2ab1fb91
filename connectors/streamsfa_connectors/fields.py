"""Names and words that mean the same in a table and in a message. All are in lower case."""

import re

# Where several are present, the first dates the row.
TIME_NAMES = (
    *("timestamp", "time", "ts", "datetime", "date_time", "time_stamp", "_time", "@timestamp"),
    *("date", "last_seen", "received_at"),
)

# An answer key, which a monitor must not see.
LABEL_NAMES = frozenset(
    {"anomaly", "anomalous", "attack", "changepoint", "class", "failure", "fault", "faultnumber"}
    | {"groundtruth", "label", "labels", "machinefailure", "outlier", "rul", "target"}
)

# What sensors and loggers say when they have no value.
MISSING_WORDS = frozenset(
    {"", "-", "--", "---", "?", "#n/a", "n/a", "na", "nan", "-nan", "none", "null", "nil"}
    | {"bad", "bad input", "err", "error", "invalid", "no data", "unavailable", "unknown"}
)

SWITCH_WORDS = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0}

_DECORATION = re.compile(r"^is[\W_]|[\W_](label|flag)$|[\W_]")


def is_label(name: str) -> bool:
    """Whether a column or field is named like an answer key.

    >>> [is_label(name) for name in ("is_anomaly", "Change point", "meta.label", "fault_current")]
    [True, True, True, False]
    """
    return _DECORATION.sub("", name.rpartition(".")[2].strip().lower()) in LABEL_NAMES

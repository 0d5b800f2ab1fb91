"""The rule that says when a machine is stopped."""

import math
import re

_RULE = re.compile(r"(.+?)\s*(<=|>=|==|<|>|=|\bbelow\b|\babove\b)\s*([^\s<>=]+)", re.IGNORECASE)


def parse(rule: str) -> tuple[str, float, float]:
    """Return the rule's channel, and the lowest and highest values at which the machine is idle.

    >>> parse("rpm <= 100"), parse("running == 0")
    (('rpm', -inf, 100.0), ('running', 0.0, 0.0))
    """
    match = _RULE.fullmatch(rule.strip())
    try:
        value = float(match[3]) if match else math.nan
    except ValueError:
        value = math.nan
    if not match or not math.isfinite(value) or re.search("[<>=!]", match[1]):
        raise ValueError(
            f"idle is {rule!r}; write one channel, one of < <= == >= >, and a number, "
            'such as "rpm < 100"'
        )
    under = -math.inf, math.nextafter(value, -math.inf)
    over = math.nextafter(value, math.inf), math.inf
    ranges = {"<": under, "below": under, "<=": (-math.inf, value)}
    ranges |= {">": over, "above": over, ">=": (value, math.inf)}
    return match[1], *ranges.get(match[2].lower(), (value, value))

"""Dollars, for people."""

import math


def dollars(cost: float | None) -> str:
    """A single call often costs less than a cent, so small amounts keep two digits."""
    if cost is None:
        return "-"
    places = 1 - math.floor(math.log10(abs(cost))) if 0 < abs(cost) < 0.1 else 2
    return f"${cost:,.{places}f}"


def left_out(unpriced: int, noun: str = "call") -> str:
    """What follows a total."""
    return f" (leaving out {unpriced:,} {noun}{'s' * (unpriced != 1)} without a price or usage)" if unpriced else ""

"""Trace and span ids. This module serves as an OpenTelemetry id generator.

The stock one draws from the global `random`. The program may have seeded that, and a draw would change its numbers.
"""

import random

from raindrop.guard import at_fork

_random = random.Random()
at_fork(after_in_child=_random.seed)


def generate_trace_id() -> int:
    return _random.getrandbits(128) or 1


def generate_span_id() -> int:
    return _random.getrandbits(64) or 1


def is_trace_id_random() -> bool:
    return True

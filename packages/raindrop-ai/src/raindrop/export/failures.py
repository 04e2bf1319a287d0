"""What a destination raises to tell its queue how to go on."""

import math


class Retry(Exception):
    """Try again, no sooner than `after` seconds, and give up after `patience` seconds of failures."""

    def __init__(self, reason: str, after: float = 0, patience: float = math.inf) -> None:
        super().__init__(reason)
        self.after = after
        self.patience = patience


class Blocked(Retry):
    """Try again later. Only the program can clear the way, so a flush that waited would wait for itself."""


class Refused(Exception):
    """The batch, or `count` of its items, will never be accepted."""

    def __init__(self, reason: str, count: int | None = None) -> None:
        super().__init__(reason)
        self.count = count


class TooLarge(Refused):
    """Send smaller batches."""

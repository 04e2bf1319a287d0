"""What a check, a conversion and a repair report."""

from typing import Literal

import msgspec

type Severity = Literal["error", "warning"]
type Effect = Literal["keeps", "widens", "narrows"]


class Finding(msgspec.Struct, frozen=True):
    """A rule that is broken, or a loss in a conversion. `tool` is None if it concerns the list or the choice."""

    tool: str | None
    rule: str
    message: str
    severity: Severity = "warning"  # an error is a documented refusal; a loss is never one
    path: str | None = None  # the place in the tool's schema, such as `#/properties/id`
    source: str | None = None  # where the rule comes from

    def __str__(self) -> str:
        return f"{self.tool + ': ' if self.tool else ''}{self.message} [{self.rule}]"


class Edit(msgspec.Struct, frozen=True):
    """One change that a repair made."""

    tool: str
    path: str  # the place in the tool's schema, or the name of another field of the tool
    rule: str
    effect: Effect  # on the arguments that the schema accepts, once they are mapped
    message: str

    def __str__(self) -> str:
        return f"{self.tool}: {self.path}: {self.message} ({self.effect}) [{self.rule}]"

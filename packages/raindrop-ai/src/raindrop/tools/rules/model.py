"""What a rule is, and what it looks at: one tool, or the list as a whole."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from raindrop.tools.findings import Effect, Severity
from raindrop.tools.jsonio import Json, dumps, plain_copy
from raindrop.tools.model import Tool, ToolChoice
from raindrop.tools.schemas import Place, walk
from raindrop.tools.targets import TARGETS

_MAX_COPIED = 2**19  # characters, in the repair of one tool


class Fault(NamedTuple):
    message: str
    place: Place | None = None
    key: str = ""  # the keyword or property at fault
    tool: str | None = None  # for a rule about the list


class Subject:
    """One function tool at one target. A repair edits `schema` in place."""

    def __init__(self, tool: Tool, target: str, gemini_schema: Json | None = None) -> None:
        self.tool, self.target_name, self.target = tool, target, TARGETS[target]
        self.schema: Json = {} if tool.input_schema is None else tool.input_schema
        self.gemini_schema = gemini_schema  # `parameters` as sent, if the tool came in Gemini's own dialect
        self.renamed: dict[str, str] = {}  # top-level properties, from the old name to the new
        # The properties that a repair made required, where null now means "left out", by the id of their `properties`.
        self.were_optional: dict[int, list[str]] = {}
        self._copied = 0

    @cached_property
    def places(self) -> list[Place]:
        return walk(self.schema)

    @cached_property
    def keywords(self) -> set[str]:
        """Every keyword that the schema uses, at any depth."""
        return {keyword for place in self.places for keyword in place.node}

    @property
    def root(self) -> Place:
        return self.places[0]

    def copy_of(self, part: Any) -> Any:
        """A copy of part of the schema, to put elsewhere in it. References that multiply or loop end here."""
        self._copied += len(dumps(part))
        if self._copied > _MAX_COPIED:
            raise RecursionError
        return plain_copy(part)

    def edited(self) -> None:
        vars(self).pop("places", None)
        vars(self).pop("keywords", None)


class Offer(NamedTuple):
    """All the tools of one request."""

    tools: list[Tool]
    choice: ToolChoice | None
    target: str
    request: Json  # its body, if that is known


# A repair yields what it did, and nothing if this fault is beyond it.
type Edits = Iterable[tuple[Effect, str]]
type Repair = Callable[[Subject, Place, str], Edits]


class Rule[Looked](msgspec.Struct, frozen=True):
    id: str
    targets: tuple[str, ...]
    find: Callable[[Looked], Iterable[Fault]]
    source: str
    repair: Repair | None = None
    severity: Severity = "error"
    # For a rule of some models only, a pattern for their names. `severity` then holds while the model is not known.
    models: str | None = None


def in_force[Looked](rules: Iterable[Rule[Looked]], target: str, model: str | None) -> list[Rule[Looked]]:
    """The rules of this target, each with the severity that the model settles."""
    if model and "application-inference-profile/" in model:  # such a Bedrock id does not say which model it stands for
        model = None
    found = []
    for rule in rules:
        if target not in rule.targets:
            continue
        if not model or rule.models is None:
            found.append(rule)
        elif re.search(rule.models, model, re.IGNORECASE):
            found.append(replace(rule, severity="error"))
    return found

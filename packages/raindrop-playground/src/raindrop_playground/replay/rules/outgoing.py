"""A request on its way out, as the rules see it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from raindrop.providers import Api, owner
from raindrop.tools.jsonio import Json
from raindrop_playground.replay.patching import spelling


@dataclass(kw_only=True)
class Outgoing:
    """A rule edits `body` in place, and lists each edit in `losses`."""

    api: Api
    format: str
    model: str
    body: Json
    recorded: Json | None  # the body that this one was made from by editing; None if it was written afresh
    recorded_headers: dict[str, list[str]]
    foreign: bool  # the call was recorded at another provider
    pinned: Collection[str]  # fields that the user set, which no rule removes

    headers: dict[str, str] = field(default_factory=dict)
    dropped_thinking: bool = False
    losses: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # why the provider would refuse it

    @property
    def provider(self) -> str:
        return owner(self.api).name

    def leave_out(self, holder: Any, names: Collection[str], why: str) -> None:
        """Removes these fields, in any spelling, from the body or from an object in it."""
        present = [key for name in names if isinstance(holder, dict) and (key := spelling(name, holder))]
        if removed := [key for key in present if not (holder is self.body and key in self.pinned)]:
            for key in removed:
                del holder[key]
            self.losses.append(f"{', '.join(removed)} {'is' if len(removed) == 1 else 'are'} left out: {why}.")

    def cap(self, holder: Json, name: str, why: str) -> None:
        """Brings a number into the range from 0 to 1."""
        value = holder.get(name)
        if isinstance(value, int | float) and not 0 <= value <= 1 and name not in self.pinned:
            holder[name] = min(max(value, 0), 1)
            self.losses.append(f"{name} is {holder[name]} in place of {value}: {why}.")


def objects(value: Any) -> Iterator[Json]:
    """The objects in a value that may be a list of them, or text, or absent."""
    return (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict))


def inside(holder: Json, name: str) -> Json:
    """The object under a name in any spelling; an empty one if there is none."""
    value = holder.get(spelling(name, holder) or name)
    return value if isinstance(value, dict) else {}

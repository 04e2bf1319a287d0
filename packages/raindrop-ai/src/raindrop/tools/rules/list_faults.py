"""Find what is wrong with a list of tools as a whole, or with its choice."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from raindrop.tools.dialects import dialect
from raindrop.tools.jsonio import Json, loads
from raindrop.tools.model import Tool
from raindrop.tools.rules.model import Fault, Offer
from raindrop.tools.rules.tool_faults import definition_of, optional_names
from raindrop.tools.schemas import Place, properties_of, required_of, walk
from raindrop.tools.targets import REQUIRED, TARGETS, chosen_names, names_of, with_owner


def duplicates(offer: Offer) -> Iterator[Fault]:
    qualified = TARGETS[offer.target].namespaces
    # A provider's tool that is known by its type alone, such as a remote server, may come several times.
    names = Counter(tool.qualified_name if qualified else tool.name for tool in offer.tools if tool.name != tool.id)
    return (Fault(f"{count} tools have this name", tool=name) for name, count in names.items() if count > 1)


def foreign_tools(offer: Offer) -> Iterator[Fault]:
    for tool in map(with_owner, offer.tools):
        if tool.type != "function" and not dialect(offer.target).owns(tool):
            yield Fault(f"this tool is defined by {tool.provider or 'another provider'}", tool=tool.qualified_name)


def more_than(limit: int) -> Callable[[Offer], Iterator[Fault]]:
    def find(offer: Offer) -> Iterator[Fault]:
        if len(offer.tools) > limit:
            yield Fault(f"{len(offer.tools)} tools; {offer.target} takes {limit}")

    return find


def all_deferred(offer: Offer) -> Iterator[Fault]:
    if offer.tools and all(tool.defer_loading for tool in offer.tools):
        yield Fault("every tool is deferred; at least one must be loaded")


def is_search_tool(tool: Tool) -> bool:
    return (tool.id or "").startswith("tool_search")


def deferred_without_search(offer: Offer) -> Iterator[Fault]:
    if not any(map(is_search_tool, offer.tools)):
        for tool in offer.tools:
            if tool.defer_loading:
                yield Fault("it is deferred, but no search tool can load it", tool=tool.qualified_name)


def bad_choice(offer: Offer) -> Iterator[Fault]:
    choice, name, target = offer.choice, offer.target, TARGETS[offer.target]
    if choice is None:
        return
    if choice.mode and choice.mode not in target.modes:
        yield Fault(f"{name} has no tool choice {choice.mode.value!r}")
    if choice.allowed is not None and not target.subset:
        yield Fault(f"{name} cannot limit a choice to some of the tools")
    if choice.parallel is False and not target.parallel:
        yield Fault(f"{name} cannot forbid parallel calls")
    if choice.mode is REQUIRED and not offer.tools:
        yield Fault("a call is required, but there are no tools")
    offered = {name for tool in offer.tools for name in names_of(tool)}
    for chosen in chosen_names(choice):
        if chosen not in offered:
            yield Fault(f"the choice names {chosen!r}, which is not among the tools")


# Anthropic compiles all the strict schemas of a request together, so it limits their totals.


@dataclass(frozen=True)
class StrictTotal:
    what: str
    limit: int
    count: Callable[[Json], int] | None = None  # how much one schema adds; None counts the tools themselves

    def of(self, tool: Tool) -> int:
        if not tool.strict:
            return 0
        return self.count(tool.input_schema or {}) if self.count else 1

    def __call__(self, offer: Offer) -> Iterator[Fault]:
        total = sum(map(self.of, offer.tools))
        if self.count and (output := _output_schema(offer.request)):
            total += self.count(output)
        if total > self.limit:
            yield Fault(f"{total} {self.what}; {offer.target} takes {self.limit}")


def optional_parameters(schema: Json) -> int:
    return sum(len(optional_names(place.node)) for place in _outside_definitions(schema))


def union_parameters(schema: Json) -> int:
    parameters = (place.node for place in _outside_definitions(schema) if place.keyword == "properties")
    return sum("anyOf" in node or isinstance(node.get("type"), list) for node in parameters)


def _outside_definitions(schema: Json) -> Iterator[Place]:
    return (place for place in walk(schema) if definition_of(place.path) == "#")


def _output_schema(request: Json) -> Json | None:
    schema: Any = None
    match request:
        case {"output_config": {"format": {"schema": found}}} | {"output_format": {"schema": found}}:
            schema = found
        case {"outputConfig": {"textFormat": {"structure": {"jsonSchema": {"schema": str(text)}}}}}:
            with suppress(ValueError):
                schema = loads(text)
    return schema if isinstance(schema, dict) else None


def outside_cohere_strict(offer: Offer) -> Iterator[Fault]:
    """Cohere makes all tools strict or none, by a field of the request."""
    if not offer.request.get("strict_tools"):
        return
    fields = 0
    for tool in offer.tools:
        schema = tool.input_schema or {}
        fields += sum(len(properties_of(place.node)) for place in walk(schema))
        if not required_of(schema):
            yield Fault("with strict_tools, a tool needs a required parameter", tool=tool.qualified_name)
    if fields > 200:
        yield Fault(f"{fields} fields in all; with strict_tools, cohere takes 200")

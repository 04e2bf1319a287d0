"""The MCP listings that calls refer to."""

import functools
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from raindrop.records import attributes as names
from raindrop.tools.jsonio import loads
from raindrop.tools.model import Tool, ToolList
from raindrop_playground.queries.matching import Listing, Match, match, without_relays
from raindrop_playground.queries.verdicts import Situation
from raindrop_playground.store.engine import Engine, Offer


def ids_in(offer: Offer) -> list[str]:
    return (offer.listings or "").split()


class Listings:
    """Those of some calls. One that was withheld, or has been deleted, is simply absent."""

    def __init__(self, engine: Engine, situations: Iterable[Situation]) -> None:
        self._by_id: dict[str, Listing] = {}
        ids = {id for situation in situations for id in ids_in(situation.offer)}
        for record in engine.listings(sorted(ids)) if ids else ():
            attributes = record.attributes
            with suppress(KeyError, TypeError, ValueError, RecursionError):  # A limit may have cost it its tools.
                server, version = str(attributes[names.MCP_SERVER]), attributes.get(names.MCP_VERSION)
                listing = Listing(server, version and str(version), _tools(attributes[names.MCP_TOOLS]))
                self._by_id[attributes[names.MCP_LISTING]] = listing

    def __bool__(self) -> bool:
        return bool(self._by_id)

    def of(self, situation: Situation) -> tuple[Listing, ...]:
        """In the order of their servers' names."""
        found = (self._by_id[id] for id in ids_in(situation.offer) if id in self._by_id)
        return without_relays(tuple(sorted(found, key=lambda listing: listing.label)))

    def matches(self, situation: Situation) -> list[Match]:
        listings = self.of(situation)
        return match(situation.tools, listings) if situation.tools and listings else []


@functools.lru_cache(maxsize=256)
def _tools(text: str) -> ToolList:
    return ToolList(msgspec.convert(loads(text), list[Tool]))

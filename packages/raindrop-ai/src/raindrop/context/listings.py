"""What MCP servers have listed to this process, for its model calls to refer to.

A listing is exported by the first model call that refers to it, and not when it is made. Programs list tools as they
connect, before anything says where their calls are recorded, or that an override withholds those tools.
"""

import hashlib
import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import time_ns

from opentelemetry import context

from raindrop.context import bindings, scopes
from raindrop.context.routing import Recorder, Route, route_for
from raindrop.context.span import Span
from raindrop.records import attributes as names
from raindrop.records.privacy import Privacy
from raindrop.tools.jsonio import dumps, present
from raindrop.tools.model import ToolList

_INTEGRATION = "mcp"
_MOST_LISTINGS = 50


@dataclass(eq=False, kw_only=True)
class Listing:
    """One server's whole list of tools, as one session was given it."""

    server: str
    version: str | None
    tools: ToolList
    id: str
    time_ns: int
    destinations: frozenset[object]  # These recorded the code that asked for the list. It is empty if nobody did.
    privacy: Privacy  # This is the privacy of that code.
    connected: bool = True  # The integration clears this when the session ends.
    # These destinations have the listing already, or must not get it.
    settled: set[object] = field(default_factory=set)


class _Process:
    listings: tuple[Listing, ...] = ()  # Oldest first. It is replaced and never edited, so calls read it unlocked.


process = _Process()
_lock = threading.RLock()


def add(server: str, version: str | None, tools: ToolList, replacing: Listing | None) -> Listing:
    """Keep a new listing. `replacing` is the same session's previous one."""
    scope = scopes.current()
    route = route_for(_INTEGRATION, scope.owners if scope else ())
    privacy = route.privacy.now() if route else Privacy().now()
    new = Listing(
        server=server,
        version=version,
        tools=tools,
        id=hashlib.sha256(dumps([server, version, tools.digest]).encode()).hexdigest()[:16],
        time_ns=time_ns(),
        destinations=_destinations(route) if route else frozenset(),
        privacy=Privacy(tools=False) if scopes.override_for(scope) else privacy,
    )
    with _lock:
        new.settled = next((each.settled for each in process.listings if each.id == new.id), new.settled)
        kept = [each for each in process.listings if each is not replacing and not _supersedes(new, each)]
        process.listings = (*kept, new)[-_MOST_LISTINGS:]
    return new


def _supersedes(new: Listing, old: Listing) -> bool:
    """Whether a new listing takes the place of one whose session has ended.

    A listing outlives its session, since some frameworks open one for each request. Different servers may share a name,
    so the two lists must also have a tool in common, unless one is empty.
    """
    if old.server != new.server or old.destinations != new.destinations:
        return False
    ours = set(new.tools.names)
    theirs = set(old.tools.names)
    return not old.connected and bool(ours & theirs or not ours or not theirs)


def refer(listings: Sequence[Listing], owners: tuple[Recorder, ...], offered: ToolList | None, overridden: bool) -> str:
    """The ids that a model call records. The listings that its destinations lack are exported now."""
    if (route := route_for(_INTEGRATION, owners)) is None:
        return ""
    destinations = _destinations(route)
    if overridden:  # No other call may export what this override is there to withhold.
        for listing in listings:
            listing.settled |= destinations
        return ""
    if offered is None or not route.privacy.now().tools:
        return ""
    ids = set()
    for listing in listings:
        if listing.privacy.tools and (not listing.destinations or listing.destinations & destinations):
            ids.add(listing.id)
            if not destinations <= listing.settled and not _may_be_withheld(listing, offered):
                _export(listing, route)
    return " ".join(sorted(ids))


def _may_be_withheld(listing: Listing, offered: ToolList) -> bool:
    """Whether these may be the tools of another agent, which has an override and has made no call yet."""
    set_up = (*bindings.bound.copy().values(), *bindings.everywhere.copy().values())
    listed = tuple(listing.tools.names)
    return any(each.override for each in set_up) and not any(name.endswith(listed) for name in offered.names)


def _export(listing: Listing, route: Route) -> None:
    """Export a listing as a trace of its own, so that it can be kept when the trace of its first call is deleted."""
    with _lock:
        lacking = _destinations(route) - listing.settled
        listing.settled |= lacking
    tools = Privacy.strictest([route.privacy, listing.privacy]).tool_list(listing.tools)
    if not lacking or not isinstance(tools, ToolList):
        return
    attributes = {
        names.MCP_METHOD: "tools/list",
        names.MCP_SERVER: listing.server,
        names.MCP_VERSION: listing.version,
        names.MCP_LISTING: listing.id,
        names.MCP_TOOLS: f"[{','.join(tools.documents)}]",
    }
    name = f"tools/list {listing.server}"
    route = route.only(lacking)
    span = Span(route, name, None, present(**attributes), start_ns=listing.time_ns, within=context.Context())
    sampled = itertools.chain(span.sinks, (each for each, started in span.otel_spans.items() if started.is_recording()))
    listing.settled -= lacking.difference(sampled)  # Where a sampler dropped it, the next call tries again.
    span.end(listing.time_ns, None)


def _destinations(route: Route) -> frozenset[object]:
    return frozenset((*route.sinks, *route.providers))

"""What MCP servers' listings add to `show`, `tools` and `history`."""

from collections import defaultdict

from raindrop.tools.comparison import diff
from raindrop.tools.model import Tool
from raindrop_playground.prices import total
from raindrop_playground.queries.filters import moment, one_over
from raindrop_playground.queries.finding import Groups
from raindrop_playground.queries.listings import Listings
from raindrop_playground.queries.matching import Listing, Match
from raindrop_playground.queries.results import ServerChange, ServerHistory, ServerOffer, ServerUsage, ToolUsage
from raindrop_playground.queries.verdicts import Situation
from raindrop_playground.store.engine import CallRow, Engine, Selection


def offers(engine: Engine, situation: Situation) -> list[ServerOffer]:
    """What became of each server's tools on the way to one request."""
    listings = Listings(engine, [situation])
    return [_offer(listing, listings.matches(situation), situation) for listing in listings.of(situation)]


def _offer(listing: Listing, matches: list[Match], situation: Situation) -> ServerOffer:
    own = [(each, source.tool) for each in matches for source in each.sources if source.listing == listing]
    certain = [(each.offered, listed) for each, listed in own if each.certain]
    before = [_as_read(listed, offered.name) for offered, listed in certain]
    after = [_as_read(offered, offered.name) for offered, _ in certain]
    return ServerOffer(
        name=listing.server,
        version=listing.version,
        listed=len(listing.tools.tools),
        offered={offered.name: listed.name for offered, listed in certain},
        ambiguous=[each.offered.name for each, _ in own if not each.certain],
        left_out=_left_out(listing, matches, situation),
        altered=diff(before, after).changed if situation.captured else [],
    )


def _as_read(tool: Tool, name: str) -> Tool:
    """Only what a model reads, which is all that a listing and a request have in common."""
    return Tool(type="function", name=name, description=tool.description or None, input_schema=tool.input_schema)


def _left_out(listing: Listing, matches: list[Match], situation: Situation) -> list[str]:
    reached = {source.tool.name for each in matches for source in each.sources if source.listing == listing}
    others = (name for name in listing.tools.names if name not in reached)
    return [name for name in others if situation.proves(name)]


def totals(engine: Engine, groups: Groups, rows: dict[str, ToolUsage]) -> list[ServerUsage]:
    """Give each row its server, and add the rows up by server. The costliest comes first."""
    situations = list(dict.fromkeys(situation for _, situation in sorted(groups, key=lambda pair: pair[0].start_ns)))
    listings = Listings(engine, situations)
    possible, doubted = defaultdict[str, set[str]](set), set[str]()
    versions = defaultdict[str, dict[str | None, None]](dict)
    listed = defaultdict[str, set[str]](set)
    reached = defaultdict[str, set[str]](set)
    for situation in situations if listings else ():
        for listing in listings.of(situation):
            versions[listing.server][listing.version] = None
            listed[listing.server].update(listing.tools.names)
        for each in listings.matches(situation):
            for source in each.sources:
                possible[each.offered.name].add(source.listing.server)
                reached[source.listing.server].add(source.tool.name)
            if not each.certain and len(each.sources) == 1:
                doubted.add(each.offered.name)
    for name, servers in possible.items():
        if len(servers) == 1 and name not in doubted:
            (rows[name].server,) = servers
        else:
            rows[name].possible_servers = sorted(servers)

    found = []
    for server in listed:
        own = [row for row in rows.values() if row.server == server]
        found.append(
            ServerUsage(
                name=server,
                versions=[version for version in versions[server] if version],
                listed=len(listed[server]),
                offered=len(reached[server]),
                called=sum(row.called for row in own),
                failed=sum(row.failed or 0 for row in own) if engine.counts_outcomes else None,
                estimated_tokens=sum(row.estimated_tokens for row in own),
                cost_usd=total(row.cost_usd for row in own)[0],
            )
        )
    return sorted(found, key=lambda each: (-(each.cost_usd or 0), -each.estimated_tokens, each.name))


type _Lane = tuple[str, str | None, str | None]  # a server's name, a service and an environment
type _State = tuple[Listing, ...]  # Usually one, but a process may hold several servers of one name.


def histories(
    engine: Engine, selection: Selection, groups: Groups, tool: str | None, limit: int
) -> list[ServerHistory]:
    """When each server's version or list changed, as calls saw it. With `tool`, only the servers that listed it."""
    listings = Listings(engine, (situation for _, situation in groups))
    lanes = defaultdict[_Lane, dict[int, int]](dict)
    states: dict[tuple[str, str | None], _State] = {}  # by a server's name and the listings that a call refers to
    numbers: dict[_State, int] = {}
    names = {tool}
    for group, situation in sorted(groups, key=lambda pair: -pair[0].start_ns) if listings else ():
        held = listings.of(situation)
        for server in dict.fromkeys(listing.server for listing in held):
            state = states[server, group.offer.listings] = tuple(each for each in held if each.server == server)
            lane = lanes[server, group.origin.service, group.origin.environment]
            lane[group.key] = numbers.setdefault(state, len(numbers))
        if tool in situation.by_name:
            own = (each for each in listings.matches(situation) if each.offered.name == tool)
            names.update(source.tool.name for each in own for source in each.sources)

    def tools_of(state: _State) -> list[Tool]:
        return [each for listing in state for each in listing.tools.tools if tool is None or each.name in names]

    def change(server: str, before: CallRow | None, row: CallRow) -> ServerChange:
        old, new = states[server, before.offer.listings] if before else (), states[server, row.offer.listings]
        return ServerChange(
            call=row.id,
            start=moment(row.start_ns),
            version=_version(new),
            previous_version=_version(old),
            tools=[each.name for each in tools_of(new)],
            changes=diff(tools_of(old), tools_of(new)) if before else None,
        )

    concerned = {server for (server, _), state in states.items() if tool is None or tools_of(state)}
    wanted = {key: lane for key, lane in lanes.items() if key[0] in concerned}
    switches = engine.switches(selection, list(wanted.values()), one_over(limit)) if wanted else []
    return [
        ServerHistory(
            name=server,
            service=service,
            environment=environment,
            changes=[change(server, *pair) for pair in pairs[:limit]],
            more=len(pairs) > limit,
        )
        for (server, service, environment), pairs in zip(wanted, switches, strict=True)
    ]


def _version(state: _State) -> str | None:
    return ", ".join(dict.fromkeys(listing.version for listing in state if listing.version)) or None

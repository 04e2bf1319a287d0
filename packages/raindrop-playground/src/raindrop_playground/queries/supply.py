"""For `why`: whether an MCP server listed a tool, and whether it then reached the request."""

import functools
from collections import Counter, defaultdict
from collections.abc import Container
from typing import NamedTuple

from raindrop_playground.queries import finding
from raindrop_playground.queries.filters import moment
from raindrop_playground.queries.finding import Groups
from raindrop_playground.queries.listings import Listings
from raindrop_playground.queries.matching import Listing, plain
from raindrop_playground.queries.results import LastListed, ServerVerdict
from raindrop_playground.queries.verdicts import Situation
from raindrop_playground.store.engine import Engine, Offer, Selection


class _Fate(NamedTuple):
    """What became of the tool between one listing and one request."""

    listing: Listing
    status: str  # as in `ServerVerdict`
    offered_as: str | None = None


class Supply:
    """One tool's way from servers to the calls of some groups. It may be named as listed, or as offered."""

    def __init__(self, engine: Engine, tool: str, groups: Groups) -> None:
        self._engine, self._tool, self._groups = engine, tool, groups
        self._listings = Listings(engine, (situation for _, situation in groups))
        self._fates: dict[Offer, list[_Fate]] = {}
        self._names: dict[Listing, set[str]] = {}

    @property
    def listed(self) -> bool:
        """Whether any server that these calls knew of has ever listed the tool."""
        return bool(self._listings and self._last_listed)

    def other_names(self) -> list[str]:
        """The names under which requests held it, if they differ from the one that was asked about."""
        fates = (fate for _, situation in self._groups for fate in self._fates_of(situation))
        return sorted({fate.offered_as for fate in fates if fate.offered_as} - {self._tool})

    def endings(self) -> list[str]:
        """Listed names that the tool's name ends in, as it would with a prefix."""
        listings = {listing for _, situation in self._groups for listing in self._listings.of(situation)}
        return sorted({name for each in listings for name in each.tools.names if self._tool.endswith(f"_{name}")})

    def sole_name(self) -> str | None:
        """The one other name under which requests held it, if there is no doubt of that."""
        doubted = any(it.status == "ambiguous" for _, situation in self._groups for it in self._fates_of(situation))
        others = self.other_names()
        return others[0] if len(others) == 1 and not doubted else None

    def judge(self, situation: Situation, called: Container[str] = ()) -> tuple[str, str]:
        """As `Situation.judge`, with what listings add where the request has no tool of this name."""
        verdict, reason = situation.judge(self._tool, called)
        if verdict != "not_offered" or not (fates := self._fates_of(situation)):
            return verdict, reason
        if others := ", ".join(dict.fromkeys(fate.offered_as for fate in fates if fate.offered_as)):
            doubt = "may be" if any(fate.status == "ambiguous" for fate in fates) else "is"
            return "unknown", f"it {doubt} in the request under another name: ask about {others}"
        if left_out := [fate.listing.label for fate in fates if fate.status == "left_out"]:
            return verdict, f"listed by {' and '.join(left_out)}, and left out before the request"
        for fate in fates:
            if last := self._last_listed.get(fate.listing.server):
                # That may be before these calls or after them, so the words say neither.
                version = f" by version {last.version}" if last.version else ""
                when = f"{last.time:%Y-%m-%d %H:%M} UTC"
                latest = f"it was most recently listed{version} for a call at {when}"
                return verdict, f"{fate.listing.label} did not list it; {latest}"
        return verdict, f"{' and '.join(fate.listing.label for fate in fates)} did not list it"

    def servers(self) -> list[ServerVerdict]:
        """Those that have listed the tool; or all of them, if none has and some request lacked it."""
        counts = Counter[tuple[str, str | None, str, str | None]]()
        for group, situation in self._groups:
            for listing, status, offered_as in self._fates_of(situation):
                if listing.server in self._last_listed if self.listed else situation.lacks(self._tool):
                    counts[listing.server, listing.version, status, offered_as] += group.count
        return [
            ServerVerdict(
                name=server,
                version=version,
                status=status,
                calls=count,
                offered_as=offered_as,
                last_listed=self._last_listed.get(server) if status == "not_listed" else None,
            )
            for (server, version, status, offered_as), count in counts.most_common()
        ]

    def _fates_of(self, situation: Situation) -> list[_Fate]:
        """Nothing is said of a call whose list does not prove what its request held."""
        if not self._listings or self._is_local or not situation.proves(self._tool):
            return []
        if situation.offer not in self._fates:
            self._fates[situation.offer] = [self._fate(it, situation) for it in self._listings.of(situation)]
        return self._fates[situation.offer]

    def _fate(self, listing: Listing, situation: Situation) -> _Fate:
        names = self._names_in(listing)
        other = None
        for each in self._listings.matches(situation):
            if any(source.listing == listing and source.tool.name in names for source in each.sources):
                if each.offered.name == self._tool:
                    return _Fate(listing, "offered" if each.certain else "ambiguous", self._tool)
                other = other or each
        if other:
            return _Fate(listing, "offered" if other.certain else "ambiguous", other.offered.name)
        return _Fate(listing, "left_out" if names else "not_listed")

    def _names_in(self, listing: Listing) -> set[str]:
        """The names in a listing that the tool's name stands for."""
        if listing not in self._names:
            meant = {plain(self._tool), *self._unprefixed.get(listing.server, ())}
            self._names[listing] = {name for name in listing.tools.names if plain(name) in meant}
        return self._names[listing]

    @functools.cached_property
    def _is_local(self) -> bool:
        """A tool that requests held and no server listed is the program's own, so no server is to blame for it."""
        groups, _ = self._everything
        return not self.listed and any(self._tool in situation.by_name for _, situation in groups)

    @functools.cached_property
    def _unprefixed(self) -> dict[str, set[str]]:
        """By server, the tool's name less each prefix that the server's tools have been given."""
        groups, listings = self._everything
        found, whole = defaultdict(set), plain(self._tool)
        for situation in {situation for _, situation in groups}:
            for each in listings.matches(situation):
                for source in each.sources:
                    if each.offered.name == self._tool:
                        found[source.listing.server].add(plain(source.tool.name))
                    elif each.certain:
                        found[source.listing.server].add(whole.removeprefix(source.prefix))
        return found

    @functools.cached_property
    def _everything(self) -> tuple[Groups, Listings]:
        """A filter chooses the calls to judge, but any call may tell of a prefix, or of an earlier listing."""
        groups = finding.situate(self._engine, self._engine.groups(Selection()))
        groups = sorted([*groups, *self._groups], key=lambda pair: pair[0].start_ns)
        return groups, Listings(self._engine, (situation for _, situation in groups))

    @functools.cached_property
    def _last_listed(self) -> dict[str, LastListed]:
        """By the name of each server that has listed the tool."""
        groups, listings = self._everything
        return {
            listing.server: LastListed(listing.version, moment(group.start_ns))
            for group, situation in groups
            for listing in listings.of(situation)
            if self._names_in(listing)
        }

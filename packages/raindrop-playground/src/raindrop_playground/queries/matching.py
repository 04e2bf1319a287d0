"""Which of the tools that MCP servers listed each offered tool is.

Frameworks put a prefix on a name, and the prefix is the user's word and not the server's. They edit schemas too, so the
evidence is the name's ending, the description, and the prefix that the same server's other tools were given.
"""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from raindrop.tools.model import Tool, ToolList

_ODD_CHARACTER = re.compile("[^A-Za-z0-9]")
_HASH = re.compile("_[0-9a-f]{8}$")  # The OpenAI Agents SDK ends a name so if it clashes, or has to be cut.
_ENOUGH_EVIDENCE = 2  # for a prefix: one tool with its description, or two by their names alone


class Listing(NamedTuple):
    server: str
    version: str | None
    tools: ToolList

    @property
    def label(self) -> str:
        return f"`{self.server}` {self.version or ''}".rstrip()


class Source(NamedTuple):
    """A listed tool that an offered one may be."""

    listing: Listing
    tool: Tool
    prefix: str
    described: bool  # The offered tool has this one's description.


class Match(NamedTuple):
    offered: Tool
    sources: list[Source]
    certain: bool  # If so, there is one source.


def plain(name: str) -> str:
    """Frameworks replace the characters that a provider refuses."""
    return _ODD_CHARACTER.sub("_", name)


@functools.lru_cache(maxsize=1024)
def match(offered: ToolList, listings: tuple[Listing, ...]) -> list[Match]:
    """One for each offered tool that may have come from a server."""
    index = _index(listings)
    found = [(tool, index.sources(tool)) for tool in offered.tools if tool.type == "function"]
    evidence = Counter[tuple[Listing, str]]()
    for _, sources in found:
        if len(sources) == 1:
            evidence[sources[0].listing, sources[0].prefix] += _ENOUGH_EVIDENCE if sources[0].described else 1
    prefixes = defaultdict[Listing, set[str]](set)
    for (listing, prefix), weight in evidence.items():
        if weight >= _ENOUGH_EVIDENCE:
            prefixes[listing].add(prefix)
    return [each for tool, sources in found if (each := _settled(tool, sources, prefixes)).sources]


def _settled(tool: Tool, sources: list[Source], prefixes: dict[Listing, set[str]]) -> Match:
    if len(sources) == 1 and sources[0].described:
        return Match(tool, sources, certain=True)
    # The program's own `web_search` is not a server's `search`, if that server's tools all go by another prefix.
    sources = [it for it in sources if it.described or it.prefix in prefixes.get(it.listing, {it.prefix})]
    sources = [it for it in sources if it.prefix and it.prefix in prefixes.get(it.listing, ())] or sources
    if len(sources) != 1:
        return Match(tool, sources, certain=False)
    (only,) = sources
    return Match(tool, sources, certain=only.described or not only.prefix or only.listing in prefixes)


@functools.lru_cache(maxsize=256)
def without_relays(listings: tuple[Listing, ...]) -> tuple[Listing, ...]:
    """FastMCP joins servers with one more inside the process, which only lists their tools again under prefixes."""

    def relays(listing: Listing) -> bool:
        others = _Index([each for each in listings if each != listing])
        tools = listing.tools.tools
        return bool(tools) and all(any(it.described and it.prefix for it in others.sources(tool)) for tool in tools)

    return tuple(listing for listing in listings if not relays(listing))


class _Index:
    def __init__(self, listings: Sequence[Listing]) -> None:
        self._by_name = defaultdict[str, list[tuple[Listing, Tool]]](list)
        self._by_description = defaultdict[str | None, list[tuple[Listing, Tool]]](list)
        self._found: dict[tuple[str, str], list[Source]] = {}  # Many lists hold the same tool.
        for listing in listings:
            for tool in listing.tools.tools:
                self._by_name[plain(tool.name)].append((listing, tool))
                self._by_description[tool.description].append((listing, tool))

    def sources(self, offered: Tool) -> list[Source]:
        """The best that each listing has. Those with the description put the others out of the question."""
        key = offered.name, _words(offered.description)
        if key not in self._found:
            self._found[key] = self._best(list(self._named(offered)))
        return self._found[key]

    @staticmethod
    def _best(found: list[Source]) -> list[Source]:
        best: dict[Listing, Source] = {}
        for source in [each for each in found if each.described] or found:
            best.setdefault(source.listing, source)
        return list(best.values())

    def _named(self, offered: Tool) -> Iterator[Source]:
        """The longest names come first."""
        whole, description = plain(offered.name), _words(offered.description)
        unhashed = _HASH.sub("", whole)
        for name in dict.fromkeys((whole, unhashed)):
            for start in (0, *(found.end() for found in re.finditer("_", name))):
                for listing, tool in self._by_name.get(name[start:], ()):
                    # A framework may add to a description, such as the name of the server.
                    listed = _words(tool.description)
                    described = listed == description or (len(listed) > 20 and listed in description)
                    yield Source(listing, tool, name[:start], bool(listed) and described)
        if unhashed != whole and description:
            yield from (Source(*each, unhashed, True) for each in self._by_description.get(offered.description, ()))


_index = functools.lru_cache(maxsize=64)(_Index)


def _words(description: object) -> str:
    return description.strip() if isinstance(description, str) else ""

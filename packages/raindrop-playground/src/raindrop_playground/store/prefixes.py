"""What a request says about a provider's prompt cache: what it asks to have cached, and whose prompt it continues."""

import hashlib
import itertools
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from raindrop.tools.jsonio import Json, encode, loads, objects

SHORT, LONG = 300, 3600  # the seconds that a marker can ask for

_HINTS = (b'"cache_control"', b'"cachePoint"', b'"prompt_cache_')


class Caching(Struct, frozen=True, omit_defaults=True):
    """What a body asks of the cache. For each part of the prompt, the longest lifetime that a marker in it asks for."""

    tools: int = 0
    system: int = 0
    messages: int = 0
    key: str | None = None  # requests with different keys use different caches
    retained: bool = False  # it asks OpenAI to keep the prompt for a day

    @property
    def lifetimes(self) -> set[int]:
        return {self.tools, self.system, self.messages} - {0}


class Prefixes(Struct, frozen=True):
    """Hashes of the beginnings of a prompt. They are None if its messages were not recorded."""

    instructions: int | None  # the system prompt
    history: int | None  # all the messages
    continues: int | None  # those before the model's latest reply: the `history` of the call that it answered


def read_caching(body: bytes) -> Caching:
    try:
        fields = loads(body) if any(hint in body for hint in _HINTS) else None
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        return Caching()
    config, key = fields.get("toolConfig"), fields.get("prompt_cache_key")
    system, turns = objects(fields.get("system")), [fields]  # A marker at the top level stands for the last block.
    for message in objects(fields.get("messages")):
        blocks = system if message.get("role") in ("system", "developer") else turns
        blocks += [message, *objects(message.get("content"))]
    return Caching(
        tools=_longest(objects((config if isinstance(config, dict) else fields).get("tools"))),
        system=_longest(system),
        messages=_longest(turns),
        key=key if isinstance(key, str) else None,
        retained=fields.get("prompt_cache_retention") == "24h",
    )


def _longest(blocks: Iterable[Json]) -> int:
    markers = objects([block.get("cache_control") or block.get("cachePoint") for block in blocks])
    return max((LONG if marker.get("ttl") == "1h" else SHORT for marker in markers), default=0)


def read_prefixes(system: Any, messages: list[Json]) -> Prefixes:
    if not messages:
        return Prefixes(None, None, None)
    roles = [message.get("role") for message in messages]
    end = len(roles)
    while end and roles[end - 1] != "assistant":
        end -= 1
    while end and roles[end - 1] == "assistant":  # One reply may be several messages.
        end -= 1
    leading = list(itertools.takewhile(lambda message: message.get("role") == "system", messages))
    return Prefixes(_hash([system, leading]), _hash(messages), _hash(messages[:end]) if end else None)


def _hash(value: Any) -> int:
    """The order of keys counts, as it does for a cache."""
    return int.from_bytes(hashlib.sha256(encode(value)).digest()[:7])

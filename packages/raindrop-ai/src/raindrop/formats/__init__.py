"""The wire formats, found by name or by URL. A format's reader and writer are imported when they are first needed."""

import functools
import pkgutil
import re
from typing import TYPE_CHECKING

import msgspec

from raindrop.formats.model import Format

if TYPE_CHECKING:
    from raindrop.formats.writers.base import Writer

__all__ = ["FORMAT_NAMES", "WireFormat", "format_for", "get_format", "get_writer", "maker_of"]


class WireFormat(msgspec.Struct, frozen=True, kw_only=True):
    """Where a format's code is, and which requests are in it. A plugin adds one through the hook `raindrop_format`."""

    name: str  # This is recorded as `raindrop.request.format`.
    route: str  # This regular expression matches the end of each path that it serves.
    maker: str  # This is the provider of a call to a server that is not known by name.
    reader: str  # This is the "module:name" of a `Format`.
    writer: str | None = None  # This names a subclass of `Writer` likewise, if a replay can use this format.


def _built_in(name: str, maker: str, route: str, *, written: bool = True) -> WireFormat:
    module = name.replace("-", "_")
    writer = f"{__name__}.writers.{module}:WRITER" if written else None
    return WireFormat(name=name, route=route, maker=maker, reader=f"{__name__}.{module}:FORMAT", writer=writer)


_NO_POST = "(?!)"  # This matches no path, as suits a format that is only spoken over a WebSocket.
_RAW_PREDICT = r"[^/]+:(?:streamR|r)awPredict"
# InvokeModel also serves models that hold no conversation.
_INVOKE = r"/model/(?![^/]*(?:embed|rerank|titan-image|nova-canvas|stability\.)).+/invoke(?:-with-response-stream)?"
_FORMATS = {
    each.name: each
    for each in (
        _built_in("openai-chat", "openai", rf"/chat/completions|/publishers/mistralai/models/{_RAW_PREDICT}"),
        _built_in("openai-responses", "openai", r"/responses(?:/compact)?"),
        _built_in("openai-realtime", "openai", _NO_POST, written=False),
        _built_in(
            "anthropic", "anthropic", rf"/v1/messages|/publishers/anthropic/models/(?!count-tokens){_RAW_PREDICT}"
        ),
        _built_in("bedrock-converse", "aws.bedrock", r"/model/.+/converse(?:-stream)?"),
        _built_in("bedrock-invoke", "aws.bedrock", _INVOKE, written=False),
        _built_in("gemini", "gcp.gemini", r"/[^/]+:(?:streamG|g)enerateContent"),
        _built_in("gemini-live", "gcp.gemini", _NO_POST, written=False),
        _built_in("gemini-interactions", "gcp.gemini", r"(?:^|/v\d\w*|/locations/[^/]+)/interactions", written=False),
        _built_in("cohere", "cohere", r"/v2/chat", written=False),
        _built_in("cohere-v1", "cohere", r"/v1/chat", written=False),
        _built_in("ollama", "ollama", r"/api/(?:chat|generate)"),
        _built_in("mistral-agents", "mistral_ai", r"/v1/agents/completions", written=False),
        _built_in("xai", "x_ai", r"/xai_api\.Chat/(?:GetCompletion(?:Chunk)?|StartDeferredCompletion)", written=False),
    )
}
# OpenRouter only saves these bodies as a preset, and Perplexity's is a job that holds a request.
_NO_MODEL = r"/presets/[^/]+/(?:chat/completions|responses)|/async/chat/completions"
FORMAT_NAMES = _FORMATS.keys()  # This is a view, so it shows the formats that plugins add.


def add(wire_format: WireFormat) -> None:
    if wire_format.name in _FORMATS:
        raise ValueError(f"there is already a wire format named {wire_format.name!r}")
    re.compile(f"(?:{wire_format.route})$")  # A bad pattern must fail here, and not on every later request.
    _FORMATS[wire_format.name] = wire_format
    _routes.cache_clear()
    format_for.cache_clear()


def _named(name: str) -> WireFormat:
    if name not in _FORMATS:
        raise ValueError(f"unknown wire format {name!r}; the formats are {', '.join(_FORMATS)}")
    return _FORMATS[name]


@functools.cache
def get_format(name: str) -> Format:
    reader: Format = pkgutil.resolve_name(_named(name).reader)
    return reader


@functools.cache
def get_writer(name: str) -> "type[Writer] | None":
    """None for a format that we only read."""
    writer = _named(name).writer
    return pkgutil.resolve_name(writer) if writer else None


@functools.lru_cache(maxsize=512)
def format_for(path: str) -> Format | None:
    """The format of a POST to this URL path, whatever its prefix; None if it runs no model."""
    path = "/" + path.partition("?")[0].strip("/").replace("%3A", ":")
    pattern, names = _routes()
    match = pattern.search(path)
    return get_format(names[match.lastgroup]) if match and match.lastgroup else None


@functools.cache
def _routes() -> tuple[re.Pattern[str], dict[str, str]]:
    """One pattern for all routes, in which the longest ending wins, and the format of each of its groups."""
    names = {f"format{number}": name for number, name in enumerate(_FORMATS)}
    groups = "|".join(f"(?P<{group}>{_FORMATS[name].route})" for group, name in names.items())
    return re.compile(f"(?=/)(?:{_NO_MODEL}|{groups})$"), names


def maker_of(wire_format: Format) -> str:
    """The provider whose format this is, for a server that is not known by name."""
    return _FORMATS[wire_format.name].maker

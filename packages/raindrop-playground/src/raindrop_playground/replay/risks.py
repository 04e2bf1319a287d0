"""What the user should know before a replay is sent: it may act on the world, or not be the call that they expect."""

import re

from raindrop.formats.model import Format
from raindrop.records import attributes as names
from raindrop.tools.jsonio import Json, dumps
from raindrop.tools.model import REDACTED, Tool, ToolList
from raindrop_playground.replay.bodies import Composer
from raindrop_playground.replay.source import Source

_PROBE = "raindrop-probe"


def lacks_credential(wire: Format, sent: bytes, path: str) -> bool:
    """Whether the redaction marker stands where a credential belongs, and not merely in a prompt or a schema."""
    if REDACTED.encode() not in sent:
        return False
    # Put another word in the marker's place, and see whether that is redacted in turn.
    probe = sent.replace(REDACTED.encode(), _PROBE.encode())
    request = wire.read_request(probe, path)
    if wire.redact(request, probe).count(_PROBE.encode()) < probe.count(_PROBE.encode()):
        return True
    # A key in a URL's path is redacted for how it looks, so there the probe survives.
    return isinstance(request.tools, ToolList) and any(_PROBE in dumps(tool.args) for tool in request.tools.tools)


def side_effects(body: Json, tools: list[Tool], at_openai: bool) -> list[str]:
    """Ways in which sending the request could change something beyond the bill."""
    found = []
    if body.get("conversation") or (body.get("thread") or {}).get("type") == "continue":
        found.append("This call appends to a conversation that the server holds.")
    items = body.get("input") if isinstance(body.get("input"), list) else None
    last = (items or [{}])[-1]
    if last.get("type") == "mcp_approval_response" and any(item.get("approve") for item in items or ()):
        found.append("This call approves a call to a remote tool.")
    if isinstance(body.get("container"), str) or (body.get("container") or {}).get("id"):
        found.append("This call may change a container that the server holds.")
    for tool in (tool for tool in tools if tool.type != "function"):
        settings = tool.args if isinstance(tool.args, dict) else {}
        label = settings.get("server_label") or settings.get("mcp_server_name") or tool.name
        # OpenAI asks for approval unless told not to. Others may not, even in its format.
        asks = (settings.get("require_approval") or ("always" if at_openai else None)) == "always"
        if re.search("mcp|connector", tool.id or "") and not asks:
            found.append(f"The remote tool {label} can run without approval.")
        elif isinstance(settings.get("container"), str) or "container_id" in (settings.get("environment") or ()):
            found.append(f"The tool {label} may change a container that the server holds.")
    return list(dict.fromkeys(found))


def doubts(source: Source, composer: Composer) -> list[str]:
    """Ways in which the replay may not be the call that the model first saw."""
    attributes, found = source.attributes, []
    if not composer.patched and not composer.tools_edited:
        if origin := attributes.get(names.TOOLS_SOURCE):
            found.append(f"The tools come from a catalog ({origin}): the model may not have had those tools.")
        elif attributes.get(names.TOOLS_CAPTURE) == "override":
            found.append("The tools come from an override: the model may not have had those tools.")
        elif source.tools is not None and attributes.get(names.TOOLS_CAPTURE) in ("mirrored", None):
            found.append("The tools were mirrored from another instrumentation: the model may have had others too.")
    if composer.patched and source.held:
        found.append(
            f"The server holds part of this call ({source.held}): it needs the same account, and may have expired."
        )
    if source.body is None and (shed := attributes.get(names.SHED)):
        found.append(f"The span was too large for its destination, and left out: {shed}.")
    if source.body is None and "[truncated by raindrop]" in attributes.get(names.INPUT_MESSAGES, ""):
        found.append("Some of the messages were cut short when they were recorded.")
    if composer.foreign and composer.draft.model == source.model and not _serves_the_same(source, composer):
        found.append(f"The model is still {source.model}, which {composer.provider.label} may not have.")
    return found


def _serves_the_same(source: Source, composer: Composer) -> bool:
    """Vertex AI serves Gemini and Claude under their makers' names for them."""
    pair = (source.provider, composer.provider)
    return any(api.client == "vertex" for api in pair) and pair[0].format == pair[1].format

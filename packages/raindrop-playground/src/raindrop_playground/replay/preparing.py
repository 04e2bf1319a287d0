"""Everything that is decided before a replay is sent: its body and address, and what the user should know first."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from raindrop.formats import get_format
from raindrop.formats.model import Request
from raindrop.providers import Api, owner
from raindrop.records import attributes as names
from raindrop.tools import ToolError
from raindrop.tools.jsonio import Json, dumps, loads
from raindrop.tools.model import REDACTED, Tool, ToolList
from raindrop_playground.queries import Store
from raindrop_playground.replay.bodies import Composer
from raindrop_playground.replay.drafts import Draft
from raindrop_playground.replay.source import Source
from raindrop_playground.replay.targets import ReplayError, Target, get_provider, install_command, is_installed, resolve

_PROBE = "raindrop-probe"


@dataclass(kw_only=True)
class Prepared:
    provider: Api
    format: str
    source: str | None = None
    target: Target | None = None
    path: str = ""
    body: Json | None = field(default=None, repr=False)
    shown_body: Json | None = None  # less credentials
    stream: bool = False
    edited: bool = True
    moved: str | None = None  # where the source went, if this goes to the provider's public address instead
    renamed: dict[str, str] = field(default_factory=dict)
    losses: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    side_effects: list[str] = field(default_factory=list)

    def to_json(self) -> Json:
        url = self.target and self.target.shown_url + self.path
        shown = ("format", "edited", "losses", "warnings", "refusals", "side_effects")
        return {"provider": self.provider.name, "url": url, "body": self.shown_body} | {
            k: getattr(self, k) for k in shown
        }


def prepare(store: Store, draft: Draft, *, stream: bool = True) -> Prepared:
    """Sends nothing. Without `stream`, a recorded body keeps its own stream flag and a new one has none."""
    provider = get_provider(draft.provider)
    source = Source(store.record(draft.source)) if draft.source else None
    prepared = Prepared(provider=provider, format=provider.format, source=source.id if source else None)
    try:
        prepared.target = resolve(provider, draft.base_url, draft.key_env)
    except ReplayError as error:
        prepared.refusals.append(str(error))
    if not is_installed(provider):
        prepared.refusals.append(f"The SDK for {provider.label} is not installed. Run: {install_command(provider)}")
    try:
        draft.check()
        composer = Composer(store, draft, source, provider)
        body = composer.compose()
        _route(prepared, composer, body, stream)
        _review(prepared, composer, body)
        if not store.writable:
            prepared.warnings.append("This store is read-only, so the replay is not kept.")
    except ToolError as error:
        prepared.refusals.insert(0, f"The tools cannot be sent: {error}.")
    except ReplayError as error:
        prepared.refusals.insert(0, str(error))
    except (AttributeError, LookupError, TypeError, RecursionError) as error:
        # A recorded body or an extra field may be any JSON at all.
        prepared.body = prepared.shown_body = None
        prepared.refusals.insert(0, f"The request does not have the shape of {provider.format}: {error}.")
    return prepared


def _route(prepared: Prepared, composer: Composer, body: Json, stream: bool) -> None:
    """Sets the path and the stream flag. Of a recorded path, only the kind of operation is kept."""
    source, provider, model = composer.source, prepared.provider, composer.draft.model
    recorded = source.path if source and composer.patched else ""
    if not model and not (composer.patched and prepared.format == "openai-responses"):  # a stored prompt has its own
        prepared.refusals.append("Name a model.")
    prepared.format = composer.format
    already = get_format(composer.format).read_request(dumps(body).encode(), recorded).stream
    if recorded.endswith("/responses/compact"):
        stream = False
    elif composer.format == "ollama" and not composer.patched:
        body["stream"] = stream  # Ollama streams unless told not to
    elif stream and not already and composer.writer.stream_key:
        body[composer.writer.stream_key] = True
        if composer.format == "openai-chat" and provider.takes_stream_options:
            body.setdefault("stream_options", {"include_usage": True})
    else:
        stream = stream or already
    prepared.stream = stream

    name = composer.writer.model_in_path
    if composer.format == "bedrock-invoke":
        prepared.path = f"/model/{name}/{'invoke-with-response-stream' if stream else 'invoke'}"
    elif recorded.endswith("/responses/compact"):
        prepared.path = "/responses/compact"
    elif recorded.endswith("/api/generate"):
        prepared.path = "/api/generate"
    else:
        prepared.path = composer.writer.path(stream)
    at_azure = owner(provider).name == "azure.ai.openai"
    if at_azure and not (prepared.target and prepared.target.shown_url.endswith("/v1")):
        prepared.path = (
            f"/openai/deployments/{name}" if composer.format == "openai-chat" else "/openai"
        ) + prepared.path


def _review(prepared: Prepared, composer: Composer, body: Json) -> None:
    source, draft, wire = composer.source, composer.draft, get_format(prepared.format)
    sent = dumps(body).encode()
    request = wire.read_request(sent, prepared.path)
    prepared.body, prepared.shown_body = body, loads(wire.redact(request, sent) or b"null")
    prepared.renamed, prepared.losses, prepared.warnings = (
        composer.renamed,
        [*composer.writer.losses],
        composer.warnings,
    )
    prepared.edited = not (source and composer.patched and not composer.foreign and not draft.extra_body) or (
        composer.tools_edited or composer.choice_edited or composer.prompt_edited or draft.model != source.model
    )

    faults = composer.faults + (composer.writer.faults(body) if composer.is_chat else [])
    # An unedited call is sent even so: someone may want to see it fail again.
    (prepared.refusals if prepared.edited else prepared.warnings).extend(faults)
    if _lacks_credential(sent, request, prepared):
        prepared.refusals.append(
            f"A credential in this request reads {REDACTED}. Remove what needs it, or give it again with its value."
        )
    tools = [*request.tools.tools] if isinstance(request.tools, ToolList) else []
    held = source.tools or [] if source and composer.patched and source.held else []
    at_openai = owner(prepared.provider).name in ("openai", "azure.ai.openai") and (
        not prepared.target or prepared.target.own
    )
    prepared.side_effects = list(dict.fromkeys(_side_effects(body, tools + held, at_openai)))
    if not draft.allow_side_effects:
        prepared.refusals += [f"{effect} Allow side effects to send it." for effect in prepared.side_effects]
    if source:
        prepared.warnings += _doubts(source, composer)
        _compare_addresses(prepared, source)
    if prepared.target and not prepared.target.own and not prepared.target.key:
        prepared.warnings.append("No key is sent to this base URL. If it needs one, name a key variable.")


def _lacks_credential(sent: bytes, request: Request, prepared: Prepared) -> bool:
    """Whether the marker stands where a credential belongs, and not merely in a prompt or a schema."""
    if REDACTED.encode() not in sent:
        return False
    wire, probe = get_format(prepared.format), sent.replace(REDACTED.encode(), _PROBE.encode())
    if wire.redact(wire.read_request(probe, prepared.path), probe).count(_PROBE.encode()) < probe.count(
        _PROBE.encode()
    ):
        return True
    # A key in a URL's path is known by its looks, which the probe does not have.
    probed = wire.read_request(probe, prepared.path).tools
    return isinstance(probed, ToolList) and any(_PROBE in dumps(tool.args) for tool in probed.tools)


def _side_effects(body: Json, tools: list[Tool], at_openai: bool) -> list[str]:
    found = []
    if body.get("conversation") or (body.get("thread") or {}).get("type") == "continue":
        found.append("This call appends to a conversation that the server holds.")
    items = body.get("input") if isinstance(body.get("input"), list) else None
    last = (items or [{}])[-1]
    if last.get("type") == "mcp_approval_response" and any(item.get("approve") for item in items or ()):
        found.append("This call approves a call to a remote tool.")
    if isinstance(body.get("container"), str) or (body.get("container") or {}).get("id"):
        found.append("This call may change a container that the server holds.")
    for tool in tools:
        settings = tool.args if isinstance(tool.args, dict) else {}
        label = settings.get("server_label") or settings.get("mcp_server_name") or tool.name
        # OpenAI asks for approval unless told not to. Others may not, even in its format.
        asks = (settings.get("require_approval") or ("always" if at_openai else None)) == "always"
        if re.search("mcp|connector", tool.id or "") and not asks:
            found.append(f"The remote tool {label} can run without approval.")
        elif isinstance(settings.get("container"), str) or "container_id" in (settings.get("environment") or ()):
            found.append(f"The tool {label} may change a container that the server holds.")
    return found


def _doubts(source: Source, composer: Composer) -> list[str]:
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
    if composer.foreign and composer.draft.model == source.model:
        found.append(f"The model is still {source.model}, which {composer.provider.label} may not have.")
    return found


def _compare_addresses(prepared: Prepared, source: Source) -> None:
    host, provider, target = str(source.attributes.get(names.SERVER_ADDRESS, "")), prepared.provider, prepared.target
    if not (host and target and owner(provider) == owner(source.provider) and target.url == provider.url):
        return
    usual = urlsplit(provider.url or "https://amazonaws.com").hostname or ""
    if not f".{host}".endswith(f".{usual}") and provider.name != "ollama":
        prepared.moved = host
        prepared.warnings.append(f"This call went to {host}. The replay goes to {provider.label}.")

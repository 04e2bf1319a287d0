"""Everything that is decided before a replay is sent: its body and address, and what the user should know first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlsplit

from raindrop.formats import get_format
from raindrop.providers import Api, owner, provider_for
from raindrop.records import attributes as names
from raindrop.tools import Conversion, Tool, ToolError
from raindrop.tools.jsonio import Json, encode, loads
from raindrop.tools.model import REDACTED, ToolList
from raindrop_playground.queries import Store
from raindrop_playground.replay import lists, losses, risks, rules
from raindrop_playground.replay.bodies import Composer
from raindrop_playground.replay.drafts import Draft
from raindrop_playground.replay.recordings import Recordings
from raindrop_playground.replay.rules.openai import OPENAI_HOSTS
from raindrop_playground.replay.source import Source
from raindrop_playground.replay.targets import ReplayError, Target, get_provider, install_command, is_installed, resolve
from raindrop_playground.store.estimates import estimate_each


@dataclass(frozen=True)
class Forced:
    """What an edit forces on a request besides itself. A fair comparison does the same to the unedited request."""

    rebuild: bool = False
    drop_thinking: bool = False


_NOTHING = Forced()


@dataclass(kw_only=True)
class Prepared:
    """A request that is ready to send, unless it has `refusals`."""

    provider: Api
    format: str
    source: str | None = None
    model: str = ""
    target: Target | None = None
    path: str = ""
    headers: dict[str, str] = field(default_factory=dict)  # never a credential
    content: bytes | None = field(default=None, repr=False)  # the body, which parsed would take ten times the memory
    shown_content: bytes | None = field(default=None, repr=False)  # less credentials
    tools: Sequence[Tool] = field(default=(), repr=False)  # as the user knows them, before conversion and repair
    stream: bool = False
    edited: bool = True
    forced: Forced = _NOTHING
    tokens_saved: int = 0  # an estimate of how much shorter its tool list is than the source's
    moved: str | None = None  # where the source went, if this goes to the provider's public address instead
    conversion: Conversion | None = field(default=None, repr=False)  # it maps the answer's calls back
    losses: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    side_effects: list[str] = field(default_factory=list)

    @property
    def body(self) -> Any:
        """A copy; None if there is no body to send."""
        return loads(self.content or b"null")

    @property
    def shown_body(self) -> Any:
        return loads(self.shown_content or b"null")

    def to_json(self) -> Json:
        return {
            "provider": self.provider.name,
            "url": self.target and self.target.shown_url + self.path,
            "body": self.shown_body,
            "format": self.format,
            "edited": self.edited,
            "losses": self.losses,
            "warnings": self.warnings,
            "refusals": self.refusals,
            "side_effects": self.side_effects,
        }


def prepare(store: Store, draft: Draft, *, stream: bool = True) -> Prepared:
    """Sends nothing. Without `stream`, a recorded body keeps its own stream flag and a new one has none."""
    source = Source(store.record(draft.source)) if draft.source else None
    prepared = prepare_from(source, draft, Recordings(store), stream=stream)
    if not store.writable:
        prepared.warnings.append("This store is read-only, so the replay is not kept.")
    return prepared


def prepare_from(
    source: Source | None,
    draft: Draft,
    recordings: Recordings,
    *,
    stream: bool = False,
    forced: Forced = _NOTHING,
    find_target: Callable[[Api, str | None, str | None], Target] = resolve,
) -> Prepared:
    """`prepare`, for a call that is loaded already."""
    provider = get_provider(draft.provider)
    prepared = Prepared(provider=provider, format=provider.format, source=source.id if source else None)
    try:
        prepared.target = find_target(provider, draft.base_url, draft.key_env)
    except ReplayError as error:
        prepared.refusals.append(str(error))
    if not is_installed(provider):
        prepared.refusals.append(f"{provider.label} needs its own library. Run: {install_command(provider)}")
    try:
        draft.check()
        composer = Composer(draft, source, provider, recordings)
        body = _compose(prepared, composer, forced)
        _route(prepared, composer, body, stream)
        _review(prepared, composer, body)
    except ToolError as error:
        prepared.refusals.insert(0, f"The tools cannot be sent: {error}.")
    except ReplayError as error:
        prepared.refusals.insert(0, str(error))
    except (AttributeError, LookupError, TypeError, RecursionError) as error:
        # A recorded body or an extra field may be any JSON at all.
        prepared.content = prepared.shown_content = None
        prepared.refusals.insert(0, f"The request does not have the shape of {provider.format}: {error}.")
    return prepared


def _compose(prepared: Prepared, composer: Composer, forced: Forced) -> Json:
    """The body, fitted to the rules of the provider and the model."""
    source, draft = composer.source, composer.draft
    body = composer.compose(rebuild=forced.rebuild)
    request = rules.Outgoing(
        api=composer.provider,
        format=composer.format,
        model=composer.model,
        body=body,
        recorded=source.body if source and composer.patched else None,
        recorded_headers=source.headers if source else {},
        foreign=composer.foreign,
        pinned=draft.extra_body.keys(),
    )
    new_model = source is None or draft.model != source.model
    new_parameters = source is None or draft.parameters != source.parameters
    rules.apply(request, new_model=new_model, new_parameters=new_parameters, drop_thinking=forced.drop_thinking)

    prepared.format, prepared.headers, prepared.conversion = composer.format, request.headers, composer.conversion
    prepared.model = composer.model
    prepared.tools = (source.tools if source and not composer.tools_edited else composer.tools) or ()
    prepared.edited = composer.edited or not composer.patched
    prepared.forced = Forced(rebuild=not composer.patched, drop_thinking=request.dropped_thinking)
    prepared.losses = list(dict.fromkeys([*composer.writer.losses, *request.losses]))
    prepared.warnings += composer.warnings + request.warnings
    faults = composer.faults + (composer.writer.faults(request.body) if composer.is_chat else []) + request.faults
    # An unedited call is sent even so, because someone may want to see it fail again.
    (prepared.refusals if prepared.edited else prepared.warnings).extend(faults)
    return request.body


def _route(prepared: Prepared, composer: Composer, body: Json, stream: bool) -> None:
    """Sets the path and the stream flag. Of a recorded path, only the kind of operation is kept."""
    source, writer = composer.source, composer.writer
    recorded = source.path if source and composer.patched else ""
    names_its_model = composer.patched and prepared.format == "openai-responses"  # a stored prompt may
    if not (composer.model or names_its_model):
        prepared.refusals.append("Name a model.")
    already = get_format(prepared.format).read_request(encode(body), recorded).stream
    if recorded.endswith("/responses/compact"):
        stream = False
    elif prepared.format == "ollama" and not composer.patched:
        body["stream"] = stream  # Ollama streams unless told not to
    elif stream and not already and writer.stream_key:
        body[writer.stream_key] = True
        if prepared.format == "openai-chat" and prepared.provider.takes_stream_options:
            body.setdefault("stream_options", {"include_usage": True})
    else:
        stream = stream or already
    prepared.stream = stream

    if prepared.format == "bedrock-invoke":
        path = f"/model/{writer.model_in_path}/{'invoke-with-response-stream' if stream else 'invoke'}"
    else:
        other_operations = ("/responses/compact", "/api/generate")
        path = next((each for each in other_operations if recorded.endswith(each)), writer.path(stream))
    prepared.path = _on_a_cloud(prepared, composer.model, path)


def _on_a_cloud(prepared: Prepared, model: str, path: str) -> str:
    """Azure and Vertex AI serve other makers' formats under paths of their own."""
    provider, target = prepared.provider, prepared.target
    if owner(provider).name == "azure.ai.openai" and not (target and target.shown_url.endswith("/v1")):
        deployment = f"/deployments/{quote(model, safe='')}" if prepared.format == "openai-chat" else ""
        return f"/openai{deployment}{path}"
    if provider.client != "vertex":
        return path
    parent = target.parent if target else ""
    if prepared.format == "gemini":
        return f"/v1beta1{parent}/publishers/google{path.removeprefix('/v1beta')}"
    action = "streamRawPredict" if prepared.stream else "rawPredict"
    return f"/v1{parent}/publishers/anthropic/models/{quote(model, safe='@')}:{action}"


def _review(prepared: Prepared, composer: Composer, body: Json) -> None:
    source, target, wire = composer.source, prepared.target, get_format(prepared.format)
    sent = encode(body)
    request = wire.read_request(sent, prepared.path)
    prepared.content, prepared.shown_content = sent, wire.redact(request, sent)
    tools = [*request.tools.tools] if isinstance(request.tools, ToolList) else []
    if source and source.record.tools and composer.tools_edited and isinstance(request.tools, ToolList):
        before, after = (sum(estimate_each(each, request.model)) for each in (source.record.tools, request.tools))
        prepared.tokens_saved = before - after
    if tools and composer.is_chat:
        _check_tools(prepared, composer, body, tools)
    if risks.lacks_credential(wire, sent, prepared.path):
        prepared.refusals.append(
            f"A credential in this request reads {REDACTED}. Remove what needs it, or give it again with its value."
        )
    if source and composer.patched and source.held:
        tools += source.tools or ()
    at_openai = owner(prepared.provider).name in OPENAI_HOSTS and (target is None or target.own)
    prepared.side_effects = risks.side_effects(body, tools, at_openai)
    if not composer.draft.allow_side_effects:
        prepared.refusals += [f"{effect} Allow side effects to send it." for effect in prepared.side_effects]
    if source:
        prepared.warnings += risks.doubts(source, composer)
        _compare_addresses(prepared, source)
    if target and not target.own and not target.key:
        prepared.warnings.append("No key is sent to this base URL. If it needs one, name a key variable.")


def _check_tools(prepared: Prepared, composer: Composer, body: Json, tools: list[Tool]) -> None:
    """Judges the tools as they are sent. An error stops only an edited request."""
    provider, writer = prepared.provider, composer.writer
    settings = {key: body[key] for key in body if key not in (writer.history_key, writer.system_key)}
    declarations = settings if composer.declares_all(body, tools) else tools
    try:
        findings = lists.check(declarations, provider.dialect, composer.model)
    except ToolError:  # Another field, such as `mcp_servers`, bears on the list.
        findings = lists.check(tools, provider.dialect, composer.model)
    errors = losses.grouped(each for each in findings if prepared.edited and each.severity == "error")
    prepared.warnings += losses.grouped(each for each in findings if not (prepared.edited and each.severity == "error"))
    if errors:
        advice = "" if composer.draft.repair else " Allow repairs to have them rewritten, where that is possible."
        prepared.refusals.append(f"{provider.label} would refuse these tools: {'; '.join(errors)}.{advice}")


def _compare_addresses(prepared: Prepared, source: Source) -> None:
    """Notices a call that went to a private server, and whose replay would go to the public service."""
    host, provider, target = str(source.attributes.get(names.SERVER_ADDRESS, "")), prepared.provider, prepared.target
    if not (host and target and target.public) or owner(provider) != owner(source.provider):
        return
    if provider.url:
        usual = f".{host}".endswith(f".{urlsplit(provider.url).hostname}") or provider.client == "ollama"
    else:
        usual = provider_for(host, None, "") == owner(provider).name
    if not usual:
        prepared.moved = host
        prepared.warnings.append(f"This call went to {host}. The replay goes to {provider.label}.")

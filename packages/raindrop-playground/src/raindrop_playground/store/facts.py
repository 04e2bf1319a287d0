"""What the store works out from one span, with no look at any other."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import asdict, replace

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools import jsonio
from raindrop.tools.jsonio import Json, dumps, encodable
from raindrop_playground.store import EXPECTED, RESULTS, answers, engine, pieces, results, words
from raindrop_playground.store.arguments import ToolCall, parts_of, read_objects, read_texts, tool_calls, was_edited
from raindrop_playground.store.engine import CallRow, Offer, Origin, Tokens
from raindrop_playground.store.estimates import estimate_list
from raindrop_playground.store.prefixes import LONG, Caching, read_caching, read_prefixes
from raindrop_playground.store.results import Result

PROMPT_LENGTH = 120

_KINDS = {"execute_tool": "tool", "invoke_agent": "agent", "invoke_workflow": "workflow"}


class Made(Struct):
    """A tool call of an answer."""

    call: ToolCall
    arguments: int  # their fingerprint
    repeated: bool
    result: tuple[Any, str | None] | None  # with its error, if the provider ran the tool or an export tells of it


class Facts(Struct):
    """Only a model call has `call`, `made` and `text`."""

    kind: str
    agent: str | None
    call: CallRow | None = None
    made: list[Made] = []
    results: list[Result] = []  # of other spans' tool calls
    text: str = ""  # what a search finds the call by, before its tools have returned


def kind_of(attributes: Mapping[str, Any]) -> str:
    """One of model, tool, agent, workflow, task, listing and span."""
    operation = str(attributes.get(names.OPERATION))
    if operation in names.MODEL_OPERATIONS:
        return "model"
    if names.MCP_LISTING in attributes:
        return "listing"
    told = str(attributes.get(names.SPAN_KIND) or attributes.get("openinference.span.kind")).lower()
    if told in ("tool", "agent", "workflow", "task"):
        return told
    return "tool" if attributes.get("ai.operationId") == "ai.toolCall" else _KINDS.get(operation, "span")


def read(record: SpanRecord) -> Facts:
    attributes, kind = record.attributes, kind_of(record.attributes)
    if kind == "tool":  # A model call inside a tool is not its agent's own.
        return Facts(kind, None, results=[results.of_tool_span(record)])
    agent = attributes.get(engine.AGENT)
    if kind == "agent" and not agent:
        agent = attributes.get("agent.name") or attributes.get(names.ENTITY_NAME) or record.name
    facts = Facts(kind, _text(agent) or None)
    if kind == "model":
        _read_call(record, facts)
    return facts


def _read_call(record: SpanRecord, facts: Facts) -> None:
    attributes = record.attributes
    messages, answer = (
        read_objects(attributes.get(names.INPUT_MESSAGES)),
        parts_of(attributes.get(names.OUTPUT_MESSAGES)),
    )
    asked, since_asked = _latest_turn(messages)
    called = read_texts(attributes.get(names.TOOLS_CALLED))
    facts.call = call = _row(record, facts.agent, messages, called, _said(asked[-1:]), _texts_in(answer))

    seen = {(part.get("name"), results.fingerprint(part.get("arguments"))) for part in _calls_in(since_asked)}
    exported = results.from_export(attributes.get(RESULTS))
    for position, made in enumerate(
        tool_calls(called, answer, call.offer, record.tools, edited=was_edited(attributes))
    ):
        arguments = results.fingerprint(made.arguments)
        hosted = results.of_hosted_call(made.id, made.arguments, answer) if made.server else None
        repeated = made.arguments is not None and (made.name, arguments) in seen
        facts.made.append(Made(made, arguments, repeated, hosted or exported.get(position)))
        seen.add((made.name, arguments))

    request = {"trace_id": call.trace_id, "start_ns": call.start_ns, "conversation": call.conversation}
    carried = list(results.carried_by(messages, **request, prompt=call.prompt))
    if call.origin.purpose == engine.TRAFFIC:  # A replay's history may have been edited, and no tool ran for it.
        facts.results = carried
    searched = [
        _said(asked),
        _texts_in(answer),
        [results.parsed(made.call.arguments) for made in facts.made],
        [results.parsed(made.result[0]) for made in facts.made if made.result],
        [results.parsed(result.value) for result in carried if result.fresh],
    ]
    facts.text = words.indexed(words.text_of(searched))


def _row(
    record: SpanRecord, agent: str | None, messages: list[Json], called: list[str], prompt: str, answer: str
) -> CallRow:
    attributes = record.attributes
    labels = _columns(attributes, engine.LABELS)
    offer = Offer(
        digest=record.tools.digest if record.tools else None,
        answered=record.error is None and labels["outcome"] in (None, "complete"),
        ending=_ending(record),
        written=None if called else answers.written_call(answer),
        **_columns(attributes, engine.ABOUT_OFFER),
    )
    resource = {
        column: _text(_first(record.resource, sources) or _first(attributes, sources)) or None
        for column, sources in engine.RESOURCE.items()
    }
    if (resource["service"] or "").startswith(engine.UNNAMED_SERVICE):
        resource["service"] = None
    purpose = engine.TRIAL if labels["trial"] else engine.TRAFFIC if labels["replay_of"] is None else engine.REPLAY
    origin = Origin(purpose=purpose, agent=agent, **resource, **_columns(attributes, engine.ABOUT_ORIGIN))
    caching = read_caching(record.body) if record.body else None
    billing = {name: _text(value) for name, value in attributes.items() if name.startswith(names.BILLING)}
    return CallRow(
        id=f"{record.span_id:016x}",
        trace_id=f"{record.trace_id:032x}",
        start_ns=record.start_ns,
        end_ns=record.end_ns,
        error=_text(record.error),
        called=dumps(called),
        failed_tools=None,
        expected=dumps(read_texts(attributes[EXPECTED])) if EXPECTED in attributes else None,
        prompt=encodable(prompt[:PROMPT_LENGTH]) or None,
        wire_tools=_wire_tools(record.body) if record.body else None,
        tool_tokens=estimate_list(record.tools, origin.priced_model) if record.tools else None,
        billing=dumps(billing) if billing else None,
        caching=dumps(caching) if caching else None,
        **asdict(read_prefixes(attributes.get(names.SYSTEM), messages)),
        tokens=_tokens(attributes, caching),
        offer=offer,
        origin=origin,
        **labels,
    )


def _ending(record: SpanRecord) -> str | None:
    attributes = record.attributes
    if told := answers.ending(read_texts(attributes.get(names.FINISH_REASONS))):
        return told
    if record.error is not None or names.TOOLS_CALLED in attributes:
        return None
    if attributes.get(names.OUTCOME) == "submitted" or attributes.get(names.WITHHELD) == "all":
        return answers.UNRECORDED
    # Our own spans name the tools called even without their messages. Those of other instrumentations do not.
    is_foreign = names.OUTCOME not in attributes
    return answers.UNRECORDED if is_foreign and names.OUTPUT_MESSAGES not in attributes else None


def _tokens(attributes: Json, caching: Caching | None) -> Tokens:
    tokens = Tokens(*(_count(_first(attributes, sources)) for sources in engine.TOKENS.values()))
    cached = (tokens.cache_read_tokens or 0) + (tokens.cache_write_tokens or 0)
    if tokens.input_tokens is not None and tokens.input_tokens < cached:
        # Some instrumentations copy Anthropic's count, which leaves the cached tokens out.
        tokens = replace(tokens, input_tokens=tokens.input_tokens + cached)
    if tokens.cache_write_1h_tokens is None and caching and caching.lifetimes == {LONG}:
        tokens = replace(tokens, cache_write_1h_tokens=tokens.cache_write_tokens)
    return tokens


def _latest_turn(messages: list[Json]) -> tuple[list[Json], list[Json]]:
    """The messages in which the user last spoke, and those that follow."""
    end = len(messages)
    while end and not (messages[end - 1].get("role") == "user" and _said([messages[end - 1]])):
        end -= 1
    start = end
    while start and messages[start - 1].get("role") == "user":
        start -= 1
    return messages[start:end], messages[end:]


def _said(messages: list[Json]) -> str:
    return _texts_in([part for message in messages for part in jsonio.objects(message.get("parts"))])


def _texts_in(parts: list[Json]) -> str:
    texts = (part.get("content") for part in parts if part.get("type") == "text")
    return "\n".join(text for text in texts if isinstance(text, str) and text)


def _calls_in(messages: list[Json]) -> list[Json]:
    parts = (part for message in messages for part in jsonio.objects(message.get("parts")))
    return [part for part in parts if part.get("type") == "tool_call" and isinstance(part.get("name"), str)]


def _wire_tools(body: bytes) -> str:
    """Providers' caches compare these very bytes, in which a change of key order shows."""
    fields = pieces.values_of(body)
    inner = pieces.values_of(fields.get("toolConfig") or Raw(b"{}"))
    return pieces.digest(bytes(fields.get("tools") or fields.get("functions") or inner.get("tools") or b""))


def _columns(attributes: Json, columns: Mapping[str, str]) -> Json:
    return {column: _text(attributes.get(name)) for column, name in columns.items()}


def _first(attributes: Json, sources: Sequence[str]) -> Any:
    return next((attributes[name] for name in sources if name in attributes), None)


def _text(value: Any) -> str | None:
    return None if value is None else results.as_text(value)


def _count(value: Any) -> int | None:
    return int(value) if str(value).isdecimal() and len(str(value)) < 13 else None

"""Tool calls and their results, as spans tell of them, and which result is which call's."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json, dumps, encodable, loads, objects
from raindrop_playground.store.engine import Outcome

FAILED, RETURNED, UNANSWERED = "failed", "returned", "unanswered"

_UNIQUE_ID = 12  # An id of this many characters is taken to be unique. Some servers number their calls from 0.
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", names.ENTITY_NAME)
_TOOL_IDS = (names.TOOL_CALL_ID, "tool_call.id", "tool.id", "ai.toolCall.id")
_TOOL_INPUTS = (names.ENTITY_INPUT, "gen_ai.tool.call.arguments", "ai.toolCall.args", "input.value")
_TOOL_OUTPUTS = (names.ENTITY_OUTPUT, "gen_ai.tool.call.result", "ai.toolCall.result", "output.value")
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Result(Struct, kw_only=True):
    """What came back from a tool: on the tool's own span, or carried by a later request."""

    trace_id: str
    start_ns: int  # of the span that tells of it
    call_id: str | None
    name: str | None
    arguments: int | None  # their `fingerprint`, if they are known
    value: Any
    error: str | None
    seconds: float | None = None  # only a tool's span has it
    fresh: bool = True  # false if the model had already replied to it
    conversation: str | None = None
    prompt: str | None = None

    @property
    def carried(self) -> bool:
        return self.seconds is None

    @property
    def links(self) -> list[int]:
        """What its tool call can be looked up by, the surest first."""
        found = [link(self.call_id, self.name)] if self.call_id or self.carried else []
        return found if self.carried else [*found, place(self.trace_id, self.name)]


class Use(Struct):
    """A stored tool call that a result may belong to."""

    call: int
    position: int
    trace_id: str
    start_ns: int
    conversation: str | None
    prompt: str | None
    name: str
    arguments: int
    carried: bool  # a request has carried its result
    seconds: float | None  # set once its span has been seen


def fingerprint(value: Any) -> int:
    """Equal for equal JSON, whatever the order of its keys. It fits a column of SQLite."""
    try:
        data = _sorted_json(value)
    except (UnicodeError, TypeError):
        data = dumps(value).encode()
    return int.from_bytes(hashlib.blake2b(data, digest_size=7).digest())


def link(call_id: Any, name: str | None) -> int:
    """What a tool call and its result have in common: the id, or the name in a format that has no ids."""
    return fingerprint(["id", str(call_id)] if call_id else ["name", name])


def place(trace_id: str, name: str | None) -> int:
    """What a tool call has in common with a tool's span that lacks its id."""
    return fingerprint(["trace", trace_id, name])


def choose(result: Result, earlier: Sequence[Use]) -> Use | None:
    """The tool call that a result belongs to, among those with one of its links that were made before it."""
    if not result.carried:
        own = [use for use in earlier if use.trace_id == result.trace_id and use.seconds is None]
        return max(own, key=lambda use: (use.arguments == result.arguments, use.start_ns, -use.position), default=None)

    def fits(use: Use) -> bool:
        if result.name and result.name != use.name:
            return False
        if use.trace_id == result.trace_id or len(result.call_id or "") >= _UNIQUE_ID:
            return True
        return use.conversation == result.conversation and result.arguments in (None, use.arguments)

    def likeness(use: Use) -> tuple[Any, ...]:
        waiting = result.fresh and not use.carried
        same = (use.trace_id == result.trace_id, use.arguments == result.arguments, use.prompt == result.prompt)
        return *same, waiting, use.start_ns, -use.position

    return max(filter(fits, earlier), key=likeness, default=None)


def parsed(value: Any) -> Any:
    """A result as JSON, if it is an object or an array that was written as text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return loads(value)
    return value


def error_in(value: Any, *, flagged: bool = False) -> str | None:
    """The error that a result tells of. `flagged` says that its format has marked it as one."""
    match parsed(value):
        case {"error": error} if error:
            return as_text(error)
        case {"isError": True} | {"is_error": True} as fields:
            texts = [str(block["text"]) for block in objects(fields.get("content")) if "text" in block]
            return as_text(" ".join(texts) or value)
    return as_text(value) if flagged else None


def as_text(value: Any) -> str:
    return encodable(value) if isinstance(value, str) else dumps(value)


def of_tool_span(record: SpanRecord) -> Result:
    def first(attributes: Sequence[str]) -> Any:
        return next((record.attributes[name] for name in attributes if name in record.attributes), None)

    arguments, value, call_id = parsed(first(_TOOL_INPUTS)), first(_TOOL_OUTPUTS), first(_TOOL_IDS)
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = loads(value)
    return Result(
        trace_id=f"{record.trace_id:032x}",
        start_ns=record.start_ns,
        call_id=str(call_id) if call_id else None,
        name=as_text(first(_TOOL_NAMES) or record.name),
        arguments=fingerprint(arguments),
        value=value,
        error=error_in(value) if record.error is None else as_text(record.error or error_in(value) or "error"),
        seconds=(record.end_ns - record.start_ns) / 1e9,
    )


def carried_by(messages: Sequence[Json], **request: Any) -> Iterator[Result]:
    """The results of the latest round of tool calls in a request. `request` holds the other fields of each."""
    made: list[Json] = []
    answers: list[tuple[Json, bool]] = []
    fresh = True
    for message in reversed(messages):
        parts = objects(message.get("parts"))
        made_here = [part for part in parts if part.get("type") == "tool_call"]
        if made and not made_here:
            break
        made[:0] = made_here
        answers[:0] = [(part, fresh) for part in parts if part.get("type") == "tool_call_response"]
        fresh = fresh and message.get("role") != "assistant"

    by_id = {str(call["id"]): call for call in made if call.get("id")}
    taken = Counter[str]()
    for answer, fresh in answers:
        call = by_id.get(str(answer.get("id")))
        if call is None and not answer.get("id"):  # The format has no ids, so go by name and order.
            name = answer.get("name")
            namesakes = [each for each in made if not name or each.get("name") == name]
            call = next(iter(namesakes[taken[str(name)] :]), None)
            taken[str(name)] += 1
        call_id, name = answer.get("id") or (call or {}).get("id"), (call or answer).get("name")
        value = answer.get("response", answer.get("result"))
        yield Result(
            call_id=str(call_id) if call_id else None,
            name=as_text(name) if name else None,
            arguments=fingerprint(call.get("arguments")) if call else None,
            value=value,
            error=error_in(value, flagged=bool(answer.get("is_error"))),
            fresh=fresh,
            **request,
        )


def of_hosted_call(call_id: Any, wire: Any, parts: Sequence[Json]) -> tuple[Any, str | None] | None:
    """The result and error of a tool that the provider ran, which are in the same answer as the call."""
    for part in parts:
        if part.get("type") == "server_tool_call_response" and part.get("id") == call_id:
            wire = part.get("server_tool_call_response")
            return wire, error_in(wire)
    if isinstance(wire, dict) and (wire.get("error") or wire.get("status") in ("completed", "failed")):
        return wire.get("output"), error_in(wire, flagged=wire.get("status") == "failed")
    return None


def for_export(outcomes: Sequence[Outcome]) -> str | None:
    """The results of one answer's tool calls, as the value of the attribute `RESULTS`."""
    answered = [
        {"position": position, "result": each.result, "error": each.error}
        for position, each in enumerate(outcomes)
        if each.outcome != UNANSWERED
    ]
    return dumps(answered) if answered else None


def from_export(value: Any) -> dict[int, tuple[Any, str | None]]:
    """What `for_export` wrote: by the position of a tool call, its result and its error."""
    return {
        each["position"]: (each.get("result"), None if each.get("error") is None else as_text(each["error"]))
        for each in objects(parsed(value))
        if isinstance(each.get("position"), int)
    }

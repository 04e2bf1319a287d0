"""From a decoded span, in either encoding, to the record that is stored."""

import base64
from collections.abc import Callable, Iterable, Iterator

from raindrop.guard import contained
from raindrop.records import attributes as names
from raindrop.records.mirror import read_own_list
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json, dumps, encodable
from raindrop_playground.otlp.foreign import mirrored
from raindrop_playground.store import StoreError

EXPORT_SCOPE = "raindrop.export"
"""The instrumentation scope of what `raindrop export` writes. Such spans come from a store, and are not altered."""

SERVICE = "service.name"
EVENTS, LINKS = "raindrop.span.events", "raindrop.span.links"
BINARY_BODY = names.BODY + ".base64"  # a body that is not UTF-8
INTERNAL, CLIENT = 1, 3  # OTLP's span kinds
ERROR = 2  # OTLP's status code


class BadExport(StoreError, ValueError):
    """A body or a file is not an OTLP trace export."""


class Problem(str):
    """Why one span or one line cannot be read. Readers yield it in that one's place, and go on."""


def readable(found: Iterable[SpanRecord | Problem], on_problem: Callable[[str], object]) -> Iterator[SpanRecord]:
    """The spans among what a reader found. Finding none is an error, or a wrong file would seem to have been stored."""
    first_problem, any_span = None, False
    for each in found:
        if isinstance(each, Problem):
            first_problem = first_problem or each
            on_problem(each)
        else:
            any_span = True
            yield each
    if not any_span:
        raise BadExport("it holds no span" + (f" that can be read: {first_problem}" if first_problem else ""))


def completed(span: SpanRecord, scope: str | None, events: list[Json], links: list[Json]) -> SpanRecord | Problem:
    """The span with its list and its body apart from its attributes, as a record holds them."""
    if not (0 < span.trace_id < 2**128 and 0 < span.span_id < 2**64 and 0 <= (span.parent_id or 0) < 2**64):
        return Problem(f"span {span.name!r} has a missing or malformed id")
    if not (0 <= span.start_ns < 2**63 and 0 <= span.end_ns < 2**63):
        return Problem(f"span {span.name!r} has a time that is out of range")
    span.attributes = flattened({EVENTS: events or None, LINKS: links or None, **span.attributes})
    if isinstance(body := span.attributes.pop(names.BODY, None), str):
        span.body = body.encode()
    if scope == EXPORT_SCOPE:
        return _restored(span)
    if SERVICE in span.resource:
        span.attributes = {SERVICE: span.resource[SERVICE], **span.attributes}
    with contained("otlp.mirror"):  # A span that cannot be understood is kept as it came.
        span.attributes, span.tools = mirrored(span.attributes)
    return span


def _restored(span: SpanRecord) -> SpanRecord | Problem:
    attributes = span.attributes
    try:
        if BINARY_BODY in attributes:
            span.body = base64.b64decode(attributes.pop(BINARY_BODY))
        if names.TOOLS in attributes and attributes.get(names.OPERATION) in names.MODEL_OPERATIONS:
            span.tools = read_own_list(tuple(attributes.pop(names.TOOLS)))
    except (ValueError, TypeError, RecursionError) as error:
        return Problem(f"span {span.name!r} has a damaged list of tools or body: {error}")
    return span


def flattened(attributes: Json) -> Json:
    """Values as a record holds them: anything structured, other than a list of texts, becomes JSON text."""
    flat: Json = {}
    for key, value in attributes.items():
        if isinstance(value, str):
            flat[key] = encodable(value)
        elif isinstance(value, list) and all(isinstance(item, str) for item in value):
            flat[key] = [encodable(item) for item in value]
        elif value is not None:
            flat[key] = dumps(value) if isinstance(value, list | dict) else value
    return flat


def event(name: str, time_ns: int, attributes: Json) -> Json:
    return {"name": name, "time_ns": time_ns, "attributes": attributes}


def link(trace_id: int, span_id: int, attributes: Json) -> Json:
    return {"trace_id": f"{trace_id:032x}", "span_id": f"{span_id:016x}", "attributes": attributes}

"""The tool calls in an answer, with their arguments checked against the schemas that were offered."""

import functools
import importlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from raindrop.export.queues import loading
from raindrop.records import attributes as names
from raindrop.tools.jsonio import Json, dumps, encodable, loads
from raindrop.tools.model import ToolList
from raindrop_playground.store.engine import Offer

MAX_FAULTS = 10
CALL_PARTS = ("tool_call", "server_tool_call")
_TRUNCATED = "...[truncated by raindrop]"  # what `max_text_field_chars=` leaves at the end of a text


class ToolCall(msgspec.Struct, kw_only=True):
    id: str | None = None
    name: str
    arguments: Any = None
    server: bool = False  # the provider ran it
    checked: bool = False  # the arguments were compared with a schema, so no faults means valid
    faults: list[str] = []

    @property
    def status(self) -> str:
        return "server" if self.server else "invalid" if self.faults else "plain"


def read_objects(value: Any) -> list[Json]:
    """The objects in an array or its JSON text. Spans come from anywhere, so anything else is an empty list."""
    with suppress(ValueError, RecursionError):
        value = loads(value) if isinstance(value, str) else value
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list | tuple) else []


def read_texts(value: Any) -> list[str]:
    """Like `read_objects`, for an array of texts, such as the names of the tools called."""
    with suppress(ValueError, RecursionError):
        value = loads(value) if isinstance(value, str) else value
    return [encodable(each) for each in value if isinstance(each, str)] if isinstance(value, list | tuple) else []


def parts_of(messages: Any) -> list[Json]:
    """The parts of all the messages in an attribute, in order."""
    return [part for message in read_objects(messages) for part in read_objects(message.get("parts"))]


def was_edited(attributes: Mapping[str, Any]) -> bool:
    """Whether a span says that its messages may differ from what the model read and wrote."""
    return attributes.get(names.EDITED) in (True, "true") or bool(attributes.get(names.SHED))


def tool_calls(
    called: Sequence[str], parts: Iterable[Json], offer: Offer, tools: ToolList | None, *, edited: bool = False
) -> list[ToolCall]:
    """One for each name in `called`. The parts of the answer add the arguments, unless messages were withheld.

    `edited` is what `was_edited` says of the span.
    """
    made = [part for part in parts if part.get("type") in CALL_PARTS and part.get("name")]
    if len(made) != len(called):
        # A hosted tool may answer under another name than its own, so a name that is no function's is taken for it.
        listed = tools.tools if tools else ()
        hosted, functions = any(tool.id for tool in listed), {tool.name for tool in listed if not tool.id}
        return [ToolCall(name=name, server=hosted and name not in functions) for name in called]
    # An override is not what the model saw, and an answer that was cut off or edited is not what it meant.
    checkable = offer.answered and offer.capture != "override" and not edited
    calls = []
    for name, part in zip(called, made, strict=True):
        server = part["type"] == "server_tool_call"
        arguments = part.get("server_tool_call" if server else "arguments")
        call = ToolCall(id=part.get("id"), name=name, arguments=arguments, server=server)
        if checkable and tools and not server and "arguments" in part and not _cut_short(arguments, offer):
            schema = _schema_of(tools, part.get("namespace"), name)
            if schema is not None and (found := faults(arguments, schema)) is not None:
                call.checked, call.faults = True, found
        calls.append(call)
    return calls


def faults(arguments: Any, schema: Json) -> list[str] | None:
    """What is wrong with the arguments; None if they could not be checked."""
    if arguments in ("", None):  # Some providers spell a call without arguments so.
        arguments = {}
    if isinstance(arguments, str):
        try:
            arguments = loads(arguments)
        except ValueError:
            return ["the arguments are not JSON"]
        except RecursionError:
            return None
    errors = _validation().validate(arguments, schema, MAX_FAULTS)
    return None if errors is None else [f"{error.json_path}: {_shorten(error.message)}" for error in errors]


@functools.cache
def _validation() -> Any:
    """jsonschema is slow to import, and a child that was forked in the middle of an import could never finish it."""
    with loading:
        return importlib.import_module("raindrop_playground.store.validation")


def _cut_short(arguments: Any, offer: Offer) -> bool:
    """Whether a length limit may have cut the arguments, on a span that has no mark to say so."""
    if offer.capture == "mirrored" and isinstance(arguments, str):
        try:
            loads(arguments or "{}")
        except (ValueError, RecursionError):
            return True  # OpenTelemetry's limit leaves JSON that does not parse, and no other trace.
    return _TRUNCATED in dumps(arguments)


def _schema_of(tools: ToolList, namespace: Any, name: str) -> Json | None:
    schemas = (tool.input_schema for tool in reversed(tools.tools) if (tool.namespace, tool.name) == (namespace, name))
    return next((schema for schema in schemas if isinstance(schema, dict)), None)


def _shorten(message: str) -> str:
    return message if len(message) <= 200 else f"{message[:80]} … {message[-110:]}"

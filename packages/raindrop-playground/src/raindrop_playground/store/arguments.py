"""The tool calls in an answer, with their arguments checked against the schemas that were offered."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from raindrop.tools.jsonio import Json, dumps, encodable, loads
from raindrop.tools.model import ToolList
from raindrop_playground.store.engine import Offer

MAX_FAULTS = 10
CALL_PARTS = ("tool_call", "server_tool_call")


class ToolCall(msgspec.Struct, kw_only=True):
    id: str | None = None
    name: str
    arguments: Any = None
    server: bool = False  # the provider ran it
    checked: bool = False  # there were both arguments and a schema
    faults: list[str] = []

    @property
    def status(self) -> str:
        return "server" if self.server else "invalid" if self.faults else "plain"


def objects(value: Any) -> list[Json]:
    """The objects in an array or its JSON text. Spans come from anywhere, so anything else is an empty list."""
    with suppress(ValueError, RecursionError):
        value = loads(value) if isinstance(value, str) else value
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list | tuple) else []


def called_names(value: Any) -> list[str]:
    with suppress(ValueError, RecursionError):
        value = loads(value) if isinstance(value, str) else value
    return [encodable(each) for each in value if isinstance(each, str)] if isinstance(value, list | tuple) else []


def parts_of(messages: Any) -> list[Json]:
    return [part for message in objects(messages) for part in objects(message.get("parts"))]


def tool_calls(called: Sequence[str], parts: Iterable[Json], offer: Offer, tools: ToolList | None) -> list[ToolCall]:
    """One for each name in `called`. The parts of the answer add the arguments, unless messages were withheld."""
    made = [part for part in parts if part.get("type") in CALL_PARTS and part.get("name")]
    if len(made) != len(called):
        # A hosted tool may answer under other names than its own, so a stranger beside one is taken for it.
        listed = tools.tools if tools else ()
        hosted, functions = any(tool.id for tool in listed), {tool.name for tool in listed if not tool.id}
        return [ToolCall(name=name, server=hosted and name not in functions) for name in called]
    calls = []
    for name, part in zip(called, made, strict=True):
        server = part["type"] == "server_tool_call"
        call = ToolCall(id=part.get("id"), name=name, arguments=part.get(part["type"] if server else "arguments"))
        call.server = server
        # An override is not what the model saw, and an answer that was cut off is not what it meant.
        if tools and not server and "arguments" in part and offer.answered and offer.capture != "override":
            schema = _schemas(tools).get((part.get("namespace") and str(part["namespace"]), name))
            if schema is not None:
                call.checked, call.faults = True, faults(call.arguments, schema)
        calls.append(call)
    return calls


def faults(arguments: Any, schema: str) -> list[str]:
    if arguments in ("", None):  # how some providers spell a call without arguments
        arguments = {}
    if isinstance(arguments, str):
        try:
            arguments = loads(arguments)
        except (ValueError, RecursionError):
            return ["the arguments are not JSON"]
    errors = itertools.islice(_validator(schema)(arguments), MAX_FAULTS)
    try:
        return [f"{error.json_path}: {_shorten(error.message)}" for error in errors]
    except Exception:  # the schema is past making sense of, which is no fault of the arguments
        return []


def _shorten(message: str) -> str:
    return message if len(message) <= 200 else f"{message[:80]} … {message[-110:]}"


@functools.lru_cache(maxsize=512)
def _schemas(tools: ToolList) -> dict[tuple[str | None, str], str]:
    with_schema = [tool for tool in tools.tools if isinstance(tool.input_schema, dict)]
    return {(tool.namespace, tool.name): dumps(tool.input_schema) for tool in with_schema}


@functools.lru_cache(maxsize=2048)
def _validator(schema: str) -> Callable[[Any], Iterator[Any]]:
    from raindrop_playground.store.validation import validator

    return validator(loads(schema))

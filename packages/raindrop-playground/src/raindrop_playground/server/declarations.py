"""Tools as the playground's user types them: pasted in any shape, or edited in the shape of one provider."""

import json
from typing import Any

import msgspec
from fastapi import APIRouter, Response

from raindrop.tools import ToolError, parse
from raindrop.tools.envelopes import is_envelope, unwrap
from raindrop.tools.jsonio import Json, dumps, loads
from raindrop.tools.model import Tool
from raindrop_playground import replay
from raindrop_playground.server.http import Body, answer, content

router = APIRouter(prefix="/api/replay")

_ABSENT = object()


class Pasted(msgspec.Struct):
    """JSON text that holds one tool or several, in any shape."""

    text: str


class Editing(msgspec.Struct):
    """One tool as JSON text, the provider in whose shape it is shown, and what the user made of that shape."""

    text: str
    provider: str
    edited: str | None = None


@router.post("/tools", openapi_extra={"requestBody": content(Pasted)})
def tools(body: Body) -> Response:
    """The `tools` in a text, each with its `name` and canonical `text`, and why each other entry is `left_out`."""
    found: dict[str, Json] = {}
    left_out = []
    for number, entry in enumerate(_entries(_read(body, Pasted).text), 1):
        try:
            declared = parse([entry])
        except ToolError as error:
            left_out.append(f"Entry {number} {str(error).removeprefix('the entry at index 0 ')}.")
            continue
        if not declared:
            left_out.append(f"Entry {number} declares no tool.")
        for tool in declared:
            if tool.type == "function" and tool.qualified_name in found:
                left_out.append(f"Entry {number} is a second tool named {tool.qualified_name}.")
            else:  # Remote servers share a name, and differ only in their settings.
                found[tool.qualified_name if tool.type == "function" else tool.to_json()] = _row(tool)
    return answer({"tools": list(found.values()), "left_out": left_out})


@router.post("/tool", openapi_extra={"requestBody": content(Editing)})
def tool(body: Body) -> Response:
    """A tool as it is `shown` for a provider, and its `name` and canonical `text` once any edit is applied.

    Only what the user changed is applied, so the tool keeps whatever that provider's shape could not hold.
    """
    given = _read(body, Editing)
    result = _only_tool(given.text)
    shown = json.dumps(replay.shaped(given.text, given.provider)[0]["declaration"], indent=2, ensure_ascii=False)
    if given.edited is not None:
        original, before, after = result, _only_tool(shown), _only_tool(given.edited)
        result = after
        if before.type == after.type:
            result = msgspec.convert(_apply(*(loads(each.to_json()) for each in (original, before, after))), Tool)
    return answer(_row(result) | {"shown": shown})


def _apply(original: Any, before: Any, after: Any) -> Any:
    """`original`, changed as `before` was changed into `after`. Any of them may be absent."""
    if before is not _ABSENT and after is not _ABSENT and dumps(before) == dumps(after):
        return original
    if all(isinstance(each, dict) for each in (original, before, after)):
        keys = original | after if list(before) == list(after) else after | original
        merged = {
            key: _apply(original.get(key, _ABSENT), before.get(key, _ABSENT), after.get(key, _ABSENT)) for key in keys
        }
        return {key: value for key, value in merged.items() if value is not _ABSENT}
    if all(isinstance(each, list) and len(each) == len(after) for each in (after, original, before)):
        return list(map(_apply, original, before, after))
    return original if before is after is _ABSENT else after


def _row(tool: Tool) -> Json:
    return {"name": tool.qualified_name, "text": tool.to_json()}


def _only_tool(text: str) -> Tool:
    if len(found := parse(_json(text))) != 1:
        raise ToolError(f"this is the place for one tool, and the text holds {len(found)}")
    return found[0]


def _entries(text: str) -> list[Any]:
    value = _json(text)
    if isinstance(value, dict) and is_envelope(value):
        value = unwrap(value)
    if value == []:
        raise ToolError("this text declares no tools")
    return value if isinstance(value, list) else [value]


def _json(text: str) -> Any:
    try:
        return loads(text)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"this text is not JSON: {error}") from None


def _read[T](body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.convert(_json(body.decode(errors="replace")), kind)
    except msgspec.ValidationError as error:
        raise ToolError(str(error)) from None

"""Read tools from a file."""

import os
from typing import Any

from raindrop.tools.decoding import MAX_BYTES, decode
from raindrop.tools.envelopes import is_envelope, next_cursor, unwrap
from raindrop.tools.jsonio import Json, dumps
from raindrop.tools.model import ToolError
from raindrop.tools.parsing import Parsed, parse

# With any of these, a value is a request to a model and not a page of a server's list.
_REQUEST_KEYS = {"model", "modelId", "messages", "contents", "input", "functions", "toolConfig"}


def load(source: str | os.PathLike[str] | bytes, dialect: str | None = None) -> Parsed:
    """The tools in a file: a list, single tools, an MCP server's replies, or requests that all offer one list."""
    values = decode(source if isinstance(source, bytes) else read(source))
    if len(values) == 1 and isinstance(values[0], list) and any(map(_holds_tools, values[0])):
        values = values[0]
    if len(values) == 1 and not isinstance(values[0], str) and not _is_message(values[0]):
        return parse(values[0], dialect)
    if any(_holds_tools(value) and not _REQUEST_KEYS.isdisjoint(value) for value in values):
        return _list_of_requests(values, dialect)
    return _joined(values, dialect)


def read(path: str | os.PathLike[str]) -> bytes:
    """At most one byte more than `decode` takes."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ToolError(f"cannot read the file: {error.strerror}") from None


def _holds_tools(value: Any) -> bool:
    return isinstance(value, dict) and is_envelope(value)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("jsonrpc" in value or "result" in value)


def _list_of_requests(values: list[Any], dialect: str | None) -> Parsed:
    """The list that the requests share, as the examples in a fine-tuning file do. Those with no tools do not count."""
    found, found_at, seen = Parsed(), 0, {"[]"}
    for number, value in enumerate(values, 1):
        if not _holds_tools(value):
            raise ToolError(f"the file holds requests, but value number {number} is not one")
        if (text := dumps(unwrap(value))) in seen:
            continue
        seen.add(text)
        tools = parse(value, dialect)
        if not found:
            found, found_at = tools, number
        elif tools != found:
            raise ToolError(f"requests number {found_at} and {number} offer different tools; give one request")
    return found


def _joined(values: list[Any], dialect: str | None) -> Parsed:
    """Lists, single tools and pages, one after another. The rest of an MCP session is passed over."""
    entries: list[Any] = []
    pages: dict[str, Json] = {}  # by their tools, since a session may ask for the same list again
    last_page = None
    for value in values:
        if _is_message(value) and not _lists_tools(value):
            continue
        if _holds_tools(value):
            last_page, tools = value, unwrap(value)
            if pages.setdefault(dumps(tools), value) is value:
                entries += tools
        else:
            entries += value if isinstance(value, list) else [value]
    if last_page is None and (messages := list(filter(_is_message, values))):
        failure = next((f": it has the error {dumps(each['error'])[:200]}" for each in messages if "error" in each), "")
        what = "this MCP message is not" if len(messages) == 1 else "this MCP session is without"
        raise ToolError(f"{what} a reply that lists tools{failure}")
    found = parse(entries, dialect)
    _refuse_changed_listing(list(pages.values()), dialect)
    found.partial = bool(last_page and next_cursor(last_page))
    return found


def _lists_tools(message: Json) -> bool:
    result = message.get("result")
    return isinstance(result, dict) and isinstance(result.get("tools"), list)


def _refuse_changed_listing(pages: list[Json], dialect: str | None) -> None:
    """Several servers' lists add up, but one server's list before and after a change does not."""
    names: set[str] = set()
    for page in pages if len(pages) > 1 else ():
        listed = {tool.qualified_name for tool in parse(unwrap(page), dialect)}
        if again := names & listed:
            raise ToolError(f"the file holds different lists that each have {min(again)!r}; keep the one you mean")
        names |= listed

"""Recorded lists of tools, as `check` and `convert` take them."""

from collections.abc import Iterator
from contextlib import suppress

from raindrop import tools
from raindrop.formats import FORMAT_NAMES, get_format
from raindrop.records import attributes as names
from raindrop.tools.jsonio import loads
from raindrop.tools.parsing import Parsed
from raindrop_playground.queries.filters import Filter
from raindrop_playground.queries.results import CheckedList
from raindrop_playground.queries.store import Store


def tools_of_call(store: Store, id: str) -> Parsed:
    """A recorded list, with what the call's body adds: its choice, its settings and Gemini's own schemas."""
    record = store.record(id)
    found = tools.parse(record.tools.tools if record.tools else store.tool_list(id))  # This says why there is none.
    if (wire_format := record.attributes.get(names.FORMAT)) in FORMAT_NAMES:
        found.origins = dict.fromkeys(found.origins, getattr(get_format(wire_format), "dialect_name", "canonical"))
    with suppress(ValueError, RecursionError):  # There may be no body, or one that shows only part of the list.
        sent = tools.parse(loads(record.body or b""))
        found.choice, found.request, found.gemini_schemas = sent.choice, sent.request, sent.gemini_schemas
    found.request = found.request | {"model": record.attributes.get(names.REQUEST_MODEL)}
    return found


def check_calls(store: Store, target: str, filter: Filter, model: str | None = None) -> Iterator[CheckedList]:
    """Each distinct list that holds a tool, as its latest call sent it. The most used comes first."""
    for each in store.tool_lists(filter):
        if each.tools:
            try:
                findings = tools.check(tools_of_call(store, each.call), target, model=model)
            except tools.ToolError as error:  # Capture keeps entries that no provider would take.
                findings = [tools.Finding(None, "unreadable", str(error), "error")]
            listed = [tool.name for tool in each.tools]
            yield CheckedList(digest=each.digest, tools=listed, calls=each.calls, call=each.call, findings=findings)

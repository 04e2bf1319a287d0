"""Recorded lists of tools, as `check` and `convert` take them."""

from contextlib import suppress

from raindrop import tools
from raindrop.formats import FORMAT_NAMES, get_format
from raindrop.records import attributes as names
from raindrop.tools.jsonio import loads
from raindrop.tools.parsing import Parsed
from raindrop_playground.queries.filters import Filter
from raindrop_playground.queries.results import CheckedCalls, CheckedList, ListInUse
from raindrop_playground.queries.store import Store
from raindrop_playground.queries.upgrades import Progress
from raindrop_playground.store import NotFound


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


def doubt_about_call(store: Store, id: str) -> str | None:
    capture = store.record(id).attributes.get(names.TOOLS_CAPTURE)
    if capture in ("override", "catalog"):
        return f"the list of call {id} is from its {capture}, and may differ from what was sent"
    return None


def check_calls(
    store: Store, target: str, filter: Filter, model: str | None = None, progress: Progress | None = None
) -> CheckedCalls:
    """Checks each distinct list as its latest call sent it. A check that has seen no list must not pass."""
    lists = store.tool_lists(filter)
    if not (calls := store.count(filter)):
        raise NotFound(f"no call in {store.location} matches, so there is nothing to check")
    if not lists:
        raise NotFound("the tools of all these calls are unknown, so there is nothing to check")
    checked = []
    for each in lists:
        if each.tools:
            checked.append(_checked(store, each, target, model))
        if progress:
            progress(len(checked))
    return CheckedCalls(calls=calls, unknown_calls=calls - sum(each.calls for each in lists), lists=checked)


def _checked(store: Store, used: ListInUse, target: str, model: str | None) -> CheckedList:
    try:
        findings = tools.check(tools_of_call(store, used.call), target, model=model)
    except tools.ToolError as error:  # Capture keeps entries that no provider would take.
        findings = [tools.Finding(None, "unreadable", str(error), "error")]
    listed = [tool.name for tool in used.tools]
    return CheckedList(digest=used.digest, tools=listed, calls=used.calls, call=used.call, findings=findings)

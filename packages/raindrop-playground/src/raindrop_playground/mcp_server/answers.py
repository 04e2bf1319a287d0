"""The tools of `raindrop mcp`. Each takes the store and prints an answer; its docstring is what the agent reads."""

import os
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec.structs import replace
from pydantic import Field

from raindrop import tools as tool_lists
from raindrop.tools.parsing import Parsed
from raindrop.tools.targets import TARGETS
from raindrop_playground.queries import BadQuery, Filter, Store
from raindrop_playground.queries.checks import check_calls, doubt_about_call, tools_of_call
from raindrop_playground.text import notes
from raindrop_playground.text.cache import print_cache
from raindrop_playground.text.calls import print_call, print_calls, print_trace
from raindrop_playground.text.diffs import print_diff
from raindrop_playground.text.findings import print_checked_lists, print_findings, print_upgrade, tally
from raindrop_playground.text.summaries import print_history, print_usage, print_why
from raindrop_playground.text.terminal import counted, safe, say
from raindrop_playground.tool_files import doubt_about_file, is_call_id, load_file

_FILTER_HELP = (
    "Which calls count. Keys: search (words), since, until (2h, 7d or ISO), user, conversation, event, agent, service, "
    "release, environment, model, provider, tool, called, trace; and the booleans failed, invalid, expected."
)
Conditions = Annotated[dict[str, str | bool] | None, Field(description=_FILTER_HELP)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Full = Annotated[bool, Field(description="Cut nothing short.")]
ToolsFrom = Annotated[str, Field(description="A call's id, or the path of a file of tools.")]
Verdict = Literal["called", "not_called", "barred", "not_offered", "catalog_only", "unknown"]


def search(store: Store, text: str = "", filter: Conditions = None, limit: Limit = 20, cursor: str = "") -> None:
    """List the latest model calls whose prompt, answer, arguments or results hold all the words of `text`."""
    found = store.calls(_filter({**(filter or {}), "search": text} if text else filter), limit, cursor)
    if not found.items:
        _tell([notes.on_nothing(store)])
        return
    print_calls(reversed(found.items))
    if found.next:
        say(f"For earlier calls, ask again with cursor={found.next}")


def show(store: Store, id: str = "last", full: Full = False) -> None:
    """Show one model call: its messages, its decision, the tools that it was given, and what each tool did."""
    print_call(store.call(id), full)


def trace(store: Store, id: str = "last", full: Full = False) -> None:
    """Show a whole run as a tree, given its id or that of a call in it."""
    print_trace(store.trace(id), full)


def why(store: Store, tool: str, filter: Conditions = None, verdict: Verdict | None = None, limit: Limit = 10) -> None:
    """Tell whether the model lacked a tool, did not use it, or used it in vain. `verdict` narrows the calls listed."""
    found = store.why(tool, _filter(filter), verdict, limit)
    found.calls.reverse()
    if found.total:
        print_why(found)
    _tell(notes.on_why(store, found, tool))


def tools(store: Store, filter: Conditions = None) -> None:
    """Show how often each tool was offered, called and failed, what it costs, and its MCP server."""
    usage = store.tools(_filter(filter))
    if usage.calls:
        print_usage(usage)
    _tell(notes.on_usage(store, usage))


def cache(store: Store, filter: Conditions = None, limit: Limit = 10) -> None:
    """Find the changes of tools that broke a prompt cache: the cause, the tool, the cost, and what to do."""
    report = store.cache(_filter(filter), limit)
    if report.calls:
        print_cache(report)
    else:
        _tell([notes.on_nothing(store)])


def history(store: Store, tool: str = "", filter: Conditions = None, limit: Limit = 10, full: Full = False) -> None:
    """Show when each agent's tools and each MCP server's changed, or only the changes to one tool."""
    found = store.history(tool or None, _filter(filter), limit)
    print_history(found, full)
    _tell(notes.on_history(store, found, _filter(filter)))


def diff(
    store: Store, a: ToolsFrom, b: ToolsFrom, against_calls: bool = False, filter: Conditions = None, full: Full = False
) -> None:
    """Class the changes from one list of tools to another. `against_calls` tells which recorded calls they break."""
    old, new = _read(store, a), _read(store, b)
    if against_calls:
        print_diff(upgrade := store.upgrade(old, new, _filter(filter)), full)
        print_upgrade(upgrade)
    else:
        print_diff(tool_lists.diff(old, new), full)


def check(
    store: Store,
    target: Annotated[str, Field(description=f"One of {', '.join(TARGETS)}.")],
    source: ToolsFrom = "",
    model: str = "",
    filter: Conditions = None,
) -> None:
    """Tell what a provider would refuse in one list of tools, or without `source` in every recorded list."""
    if source:
        findings = tool_lists.check(found := _read(store, source), target, model=model or None)
        say(f"{counted(len(found), 'tool')}, {tally(findings)} for {safe(target)}")
        print_findings(findings)
    else:
        checked = check_calls(store, target, _filter(filter), model or None)
        say(f"{counted(len(checked.lists), 'list')}, {tally(checked.findings)}")
        _tell(notes.on_checked_calls(checked, target))
        print_checked_lists(checked.lists)


ANSWERS = (search, show, trace, why, tools, cache, history, diff, check)


def _filter(conditions: dict[str, str | bool] | None) -> Filter:
    for key, value in (conditions or {}).items():
        if key not in Filter.__struct_fields__:
            raise BadQuery(f"a filter has no key {key!r}. {_FILTER_HELP}")
        if isinstance(value, bool) != isinstance(getattr(Filter(), key), bool):
            raise BadQuery(f"{key} cannot be {value!r}. {_FILTER_HELP}")
    return replace(Filter(), **(conditions or {}))


def _read(store: Store, name: str) -> Parsed:
    """Only the command line starts a server, and stdin is the agent's connection."""
    if is_call_id(name):
        _tell([doubt_about_call(store, name)])
        return tools_of_call(store, name)
    if not os.path.isfile(name):
        raise BadQuery(f"{name!r} is neither a call's id nor a file; mcp:NAME works on the command line alone")
    found = load_file(name)
    _tell([doubt_about_file(name, found)])
    return found


def _tell(lines: Iterable[str | None]) -> None:
    """The agent never sees stderr, so what the command line says there is part of the answer."""
    for line in filter(None, lines):
        say(safe(line))

"""`raindrop calls`, `trace`, `show`, `why`, `tools` and `history`."""

__lazy_modules__ = [
    "raindrop_playground.text.calls",
    "raindrop_playground.text.notes",
    "raindrop_playground.text.summaries",
    "shlex",
]

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from raindrop_playground.cli.common import AsJson, Db, open_db, suggest
from raindrop_playground.cli.filters import as_options, filtered
from raindrop_playground.text.calls import ID_LENGTH, print_call, print_calls, print_trace
from raindrop_playground.text.notes import on_history, on_nothing, on_usage, on_why
from raindrop_playground.text.summaries import print_history, print_usage, print_why
from raindrop_playground.text.terminal import notice, print_json, print_json_array

if TYPE_CHECKING:
    from raindrop_playground.queries import Filter

_TABLE_ROWS = 50

Replays = Annotated[bool, typer.Option("--replays", help="Let last be a replay.")]


@filtered
def calls(
    filter: "Filter",
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=0, help=f"The latest N; 0 for all. Default: {_TABLE_ROWS}, or all in JSON."),
    ] = None,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """List or search model calls, oldest first."""
    store = open_db(db)
    latest = _TABLE_ROWS if limit is None and not as_json else limit
    page = store.calls(filter, latest or 1)
    found = reversed(page.items) if latest else store.every_call(filter)
    if as_json:
        print_json_array(found)
    if not page.items:
        notice(on_nothing(store))
    elif not as_json:
        print_calls(found)
        if page.next and latest != limit:
            notice(f"These are the latest {latest}; --limit 0 lists all.")
        id = page.items[0].id[:ID_LENGTH]
        suggest(db, f"trace {id}", f"show {id}")


def trace(
    id: Annotated[
        str, typer.Argument(metavar="[ID]", help="The id of a trace or of a call in it, a unique prefix, or last.")
    ] = "last",
    full: Annotated[bool, typer.Option("--full", help="Cut nothing short.")] = False,
    replays: Replays = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Show one run as a tree: each call, what it chose, and what each tool did."""
    found = open_db(db).trace(id, replays=replays)
    if as_json:
        print_json(found)
    else:
        print_trace(found, full)
        suggest(db, "show ID", "why TOOL")


def show(
    id: Annotated[str, typer.Argument(metavar="[ID]", help="A call's id, a unique prefix of it, or last.")] = "last",
    full: Annotated[bool, typer.Option("--full", help="Print every message and definition whole.")] = False,
    replays: Replays = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Show one call: its prompt, its decision, what the tools did, and its list."""
    call = open_db(db).call(id, replays=replays)
    if as_json:
        print_json(call)
    else:
        print_call(call, full)
        suggest(db, f"trace {call.id[:ID_LENGTH]}", f"replay {call.id[:ID_LENGTH]}")


@filtered
def why(
    filter: "Filter",
    name: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name.")],
    verdict: Annotated[
        str | None,
        typer.Option(help="List only calls that are: called, not_called, barred, not_offered, catalog_only, unknown."),
    ] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="List the latest N calls; 0 for all.")] = 20,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Did the model not have a tool, not use it, or use it in vain?"""
    store = open_db(db)
    found = store.why(name, filter, verdict, limit or sys.maxsize)
    found.calls.reverse()
    if as_json:
        print_json(found)
    elif found.total:
        print_why(found)
    for note in on_why(store, found, name):
        notice(note)
    if found.next:
        notice(f"The list holds the latest {len(found.calls)}; see --verdict and --limit.")
    if found.calls and not as_json:
        steps = [f"why {shlex.quote(each)}" for each in found.similar[:1]]
        suggest(db, *steps or [f"show {found.calls[-1].id[:ID_LENGTH]}", f"history {shlex.quote(found.tool)}"])


@filtered
def tools(filter: "Filter", db: Db = None, as_json: AsJson = False) -> None:
    """Show what each tool cost, how it was used, and how often it failed."""
    store = open_db(db)
    usage = store.tools(filter)
    if as_json:
        print_json(usage)
    elif usage.calls:
        print_usage(usage)
    for note in on_usage(store, usage):
        notice(note)
    if usage.calls and not as_json:
        # To a trial, `--model` and `--provider` would state another change.
        trial = f"trial --only-called{as_options(filter, taken=('model', 'provider'))}"
        dropping = [trial] if usage.never_called.tools else []
        suggest(db, "why TOOL", f"cache{as_options(filter)}", *dropping)


@filtered
def history(
    filter: "Filter",
    name: Annotated[str | None, typer.Argument(metavar="[TOOL]", help="Only the changes to this tool.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="The latest N of each agent; 0 for all.")] = 10,
    full: Annotated[bool, typer.Option("--full", help="Cut no change short.")] = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Show when each agent's tools changed, in which release, and how."""
    store = open_db(db)
    found = store.history(name, filter, limit or sys.maxsize)
    for agent in found.agents:
        agent.changes.reverse()
    for server in found.servers:
        server.changes.reverse()
    if as_json:
        print_json(found)
    else:
        print_history(found, full)
    for note in on_history(store, found, filter):
        notice(note)
    if found.agents and not as_json:
        suggest(db, "show ID")

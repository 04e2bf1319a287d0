"""`raindrop expect` and `prune`: the commands that change what is stored."""

from typing import Annotated

import typer

from raindrop_playground.cli.common import AsJson, Db, fail, open_db, suggest
from raindrop_playground.cli.filters import TIME
from raindrop_playground.text.terminal import counted, did_you_mean, notice, print_json, safe, say


def expect(
    id: Annotated[str, typer.Argument(metavar="ID", help="A call's id, a unique prefix of it, or last.")],
    tools: Annotated[
        list[str] | None, typer.Argument(metavar="[TOOL]...", help="All the tools that it should have called.")
    ] = None,
    none: Annotated[bool, typer.Option("--none", help="It should have called no tool.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Take the expectation back.")] = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Record what a call should have called."""
    if bool(tools) + none + clear != 1:
        fail("give either the names of tools, or --none, or --clear")
    store = open_db(db)
    call = store.expect(id, None if clear else tools or [])
    if as_json:
        print_json(call)
    elif call.expected is None:
        say(f"Call {call.id} has no expectation.")
    else:
        wanted, made = (safe(", ".join(names) or "no tool") for names in (call.expected, call.called))
        say(f"Call {call.id} should call {wanted}. It called {made}.")
    for name in call.expected or ():
        if name not in (call.tools or ()) and not (found := store.history(name, limit=0)).known:
            notice(f"No call has had a tool named {name}.{did_you_mean(found.similar)}")
    if not as_json:
        suggest(db, "calls --expected")


def prune(
    before: Annotated[str, typer.Option(metavar="TIME", help=f"The limit: {TIME}.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be deleted.")] = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Delete the traces that ended before a time, but for those with an expectation."""
    pruned = open_db(db).prune(before, dry_run=dry_run)
    if as_json:
        print_json(pruned)
    else:
        what = f"{counted(pruned.calls, 'call')} ({counted(pruned.spans, 'span')} in {counted(pruned.traces, 'trace')})"
        trials = f" and {counted(pruned.trials, 'trial')}" if pruned.trials else ""
        say(f"{'Would delete' if dry_run else 'Deleted'} {what}{trials}.")

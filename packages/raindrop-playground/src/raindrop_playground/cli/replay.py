"""`raindrop replay`."""

__lazy_modules__ = [
    "raindrop_playground.queries",
    "raindrop_playground.replay",
    "raindrop_playground.replay.losses",
    "raindrop_playground.replay.variants",
]

from collections.abc import Iterator
from typing import Annotated

import typer

from raindrop.tools.jsonio import Json, dumps
from raindrop_playground.cli import changes
from raindrop_playground.cli.common import AsJson, Db, fail, open_db
from raindrop_playground.queries import Store
from raindrop_playground.replay import Change, Prepared, Recordings, ReplayError, send
from raindrop_playground.replay.losses import listed
from raindrop_playground.replay.variants import tally
from raindrop_playground.text.terminal import counted, notice, print_json, safe, say

_MISSES = {
    "edit": "--edit: the call has no such tool as {}. To give it one, use --add",
    "add": "--add: the call already has {}. To replace it, use --edit",
    "without": "--without {}: no such tool",
    "rename": "--rename {}: no such tool",
}


@changes.changing
def replay(
    call: Annotated[str, typer.Argument(metavar="ID", help="A call's id, a prefix of it, or last (not a replay).")],
    *,
    change: "Change",
    repeat: Annotated[int, typer.Option(min=1, help="Send it this many times, and count the tools called.")] = 1,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the request body and send nothing.")] = False,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Send a recorded call again, to any provider. Your tools are never run."""
    store = open_db(db)
    record = store.record(call)
    try:
        prepared = change.prepare(record, Recordings(store))
        _report_misses(list(change.misses(record)), {"edit": len(change.edit), "add": len(change.add)})
    except ReplayError as error:
        fail(str(error))
    if not store.writable:
        prepared.warnings.append("This store is read-only, so the replay is not kept.")
    if change.only_called:
        notice(f"The shorter list saves about {counted(prepared.tokens_saved, 'token')}.")
    for label, lines in (("loss", prepared.losses), ("warning", prepared.warnings)):
        for line in lines:
            notice(f"{label}: {line}")
    refusals = list(map(changes.with_options, prepared.refusals))
    if prepared.content is None or (refusals and not dry_run):
        fail(" ".join(refusals))
    if dry_run:
        for line in refusals:
            notice(f"not ready to send: {line}")
        print_json(prepared.shown_body)
    else:
        _send(store, prepared, repeat, as_json)


def _report_misses(misses: list[tuple[str, str]], given: dict[str, int]) -> None:
    """An option that does nothing is a slip. A file of which only some tools apply is not."""
    for option, message in _MISSES.items():
        if names := [name for each, name in misses if each == option]:
            if len(names) >= given.get(option, 1):
                fail(message.format(listed(names)))
            notice(f"warning: {message.format(listed(names))}")


def _send(store: "Store", prepared: "Prepared", repeat: int, as_json: bool) -> None:
    results: list[Json] = []
    for _ in range(repeat):
        run = send(store, prepared)
        try:
            done = run.wait()
        finally:
            run.cancel()  # after Ctrl-C, this stores what has arrived
        results.append({key: value for key, value in done.items() if key != "type"})
        if not as_json:
            say("\n".join(_describe(done)))
        if done["error"]:
            notice(f"error: {done['error']}")
    if as_json:
        print_json(results)
    elif repeat > 1:
        chosen = tally((done["called"], done["outcome"], done["ending"]) for done in results)
        say("\n".join(["", *(f"{count}/{repeat}  {safe(name)}" for name, count in chosen.items())]))
    if any(done["error"] or done["outcome"] != "complete" for done in results):
        raise typer.Exit(1)


def _describe(done: Json) -> Iterator[str]:
    tokens = [
        f"{done['usage'][f'{way}put_tokens']} tokens {way}"
        for way in ("in", "out")
        if f"{way}put_tokens" in done["usage"]
    ]
    yield "  ".join([done["id"] or "(not stored)", done["outcome"], f"{done['seconds']:.2f} s", *tokens])
    for part in (done["message"] or {}).get("parts", ()):
        if part["type"] == "text" and part["content"]:
            yield "  " + safe(part["content"], lines=True).replace("\n", "\n  ")
        elif part["type"] in ("tool_call", "server_tool_call"):
            yield "  " + safe(f"{part['name']}({dumps(part['arguments']) if 'arguments' in part else ''})")

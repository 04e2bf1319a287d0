"""`raindrop cache`."""

__lazy_modules__ = [
    "raindrop_playground.text.cache",
    "raindrop_playground.text.calls",
    "raindrop_playground.text.notes",
]

from typing import TYPE_CHECKING, Annotated

import typer

from raindrop_playground.cli.common import AsJson, Db, open_db, progress, suggest
from raindrop_playground.cli.filters import filtered
from raindrop_playground.text.cache import print_cache
from raindrop_playground.text.calls import ID_LENGTH
from raindrop_playground.text.notes import on_nothing
from raindrop_playground.text.terminal import notice, print_json

if TYPE_CHECKING:
    from raindrop_playground.queries import Filter

_TABLE_ROWS = 10


@filtered
def cache(
    filter: "Filter",
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=0, help=f"The costliest N; 0 for all. Default: {_TABLE_ROWS}; all in JSON."),
    ] = None,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit with 1 if tools broke a cache.")] = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Find the changes of tools that broke a prompt cache, and their cost."""
    store = open_db(db)
    most = _TABLE_ROWS if limit is None and not as_json else limit
    report = store.cache(filter, most or None, progress("Read", "call"))
    if as_json:
        print_json(report)
    elif report.calls:
        print_cache(report)
    if not report.calls:
        notice(on_nothing(store))
    if report.breaks and not as_json:
        worst = report.breaks[0]
        ids = f"{worst.previous[:ID_LENGTH]} {worst.call[:ID_LENGTH]}"
        suggest(db, f"show {worst.call[:ID_LENGTH]}" if worst.cause in ("choice", "key_order") else f"diff {ids}")
    if exit_code and report.total:
        raise typer.Exit(1)
    if exit_code and report.calls == report.unknown_calls:  # A check that saw nothing must not pass.
        notice("error: there is no call to check")
        raise typer.Exit(2)

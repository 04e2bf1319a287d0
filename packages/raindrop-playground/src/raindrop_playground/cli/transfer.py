"""`raindrop export` and `raindrop import`."""

__lazy_modules__ = ["raindrop_playground.otlp.files", "raindrop_playground.queries"]  # `--help` needs neither.

import shlex
from typing import Annotated

import typer

from raindrop_playground.cli.common import AsJson, Db, fail, open_db, progress
from raindrop_playground.cli.filters import filtered
from raindrop_playground.otlp.files import export_traces, import_traces
from raindrop_playground.queries import Filter, open_store
from raindrop_playground.text.terminal import counted, notice, print_json, say

_PROBLEMS_SHOWN = 10


@filtered
def export(
    filter: "Filter",
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to write: a file, FILE.gz, or - for stdout.")
    ],
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Write whole traces as OTLP JSON lines, for a bug report or for CI."""
    if as_json and output == "-":
        fail("--json and -o - would both write to stdout")
    done = export_traces(open_db(db), output, filter, progress("Exported", "span"))
    if as_json:
        print_json(done)
    what = f"{counted(done.calls, 'call')} ({counted(done.spans, 'span')} in {counted(done.traces, 'trace')})"
    notice(f"Exported {what}. The file holds their prompts, answers and tool results: read it before you share it.")
    if output != "-":
        notice(f"Load it with: raindrop import {shlex.quote(output)}")


def import_(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="OTLP JSON, gzipped or not; - is stdin.")],
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Store the traces in files from raindrop export, the Collector or a tracing back end."""
    done = import_traces(open_store(db), *files, progress=progress("Imported", "span"))
    if as_json:
        print_json(done)
    else:
        known = "" if done.new or done.problems or not done.spans else " The store had them all already."
        say(f"Imported {counted(done.calls, 'call')} ({counted(done.spans, 'span')}).{known}")
    for problem in done.problems[:_PROBLEMS_SHOWN]:
        notice(f"left out: {problem}")
    if done.problems[_PROBLEMS_SHOWN:]:
        notice(f"left out: {len(done.problems) - _PROBLEMS_SHOWN:,} more, which --json lists")
    if done.calls:
        notice("See them with: raindrop calls" + (f" --db {shlex.quote(db)}" if db else ""))
    else:
        notice("None of the spans is a model call.")
    if done.problems:
        raise typer.Exit(1)

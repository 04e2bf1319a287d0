"""`raindrop trials`, and how a trial's result is shown."""

__lazy_modules__ = [
    "raindrop_playground.trials",
    "raindrop_playground.trials.keeping",
    "raindrop_playground.trials.reports",
    "raindrop_playground.trials.wording",
]

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from raindrop_playground.cli.common import AsJson, Db, fail, open_db, suggest
from raindrop_playground.text.calls import ID_LENGTH, brief, clock
from raindrop_playground.text.terminal import counted, notice, print_json, safe, say, table
from raindrop_playground.trials import Result, Summary, TrialCall, accept, kept, load, write_report
from raindrop_playground.trials.keeping import new_decision
from raindrop_playground.trials.reports import writer_for
from raindrop_playground.trials.wording import arms

Reports = Annotated[
    list[str] | None,
    typer.Option("--report", metavar="FILE", help="Write Markdown (.md) or JUnit XML (.xml). Repeatable."),
]

_CALLS_SHOWN = 3
_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


def trials(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A trial's id, a prefix of it, or last.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="List at most this many.")] = 20,
    decision: Annotated[
        str | None,
        typer.Option("--accept", metavar="DECISION", help="Expect it of each call that the trial changed to it."),
    ] = None,
    reports: Reports = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """List the trials that the store keeps, or show one with both arms of each call that differed."""
    store = open_db(db)
    if decision is not None:
        accepted = accept(store, load(store, id or "last"), decision)
        if as_json:
            print_json(accepted)
        else:
            say(f"Recorded {safe(decision)} as the expectation of {counted(len(accepted), 'call')}.")
            suggest(db, "calls --expected")
    elif id or reports:
        check_reports(reports)
        present(load(store, id or "last"), db, as_json, reports, full=True)
    elif as_json:
        print_json(kept(store, limit))
    elif found := kept(store, limit):
        table(("id", "time", "verdict", "calls", "results", "change"), map(_row, found), right={3})
        suggest(db, f"trials {found[0].id[:ID_LENGTH]}")
    else:
        notice("The store keeps no trials yet.")
        suggest(db, "trial --help")


def check_reports(files: list[str] | None) -> None:
    """A slip in a name should not show only after the money is spent."""
    for file in files or ():
        writer_for(file)
        path = Path(file)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            fail(f"--report {file}: it cannot be written" + ("" if path.parent.is_dir() else ": no such folder"))


def present(result: "Result", db: str | None, as_json: bool, reports: list[str] | None, *, full: bool = False) -> None:
    if as_json:
        print_json(result)
    else:
        _print(result, full)
    for file in reports or ():
        write_report(result, file)
    if as_json or not result.kept:
        return
    suggest(db, *([] if full else [f"trials {result.id[:ID_LENGTH]}"]), *_next_steps(result))


def _print(result: "Result", full: bool) -> None:
    """The verdict comes last, where the eye ends up."""
    if full:
        say(f"Trial {result.id}  {clock(result.start)}  {safe('; '.join(result.estimate.change))}", bold=True)
    notable = [call for call in result.calls if call.result not in ("same", "noisy")]
    shown = [call for call in result.calls if call.result != "same" or call.arguments_differ] if full else notable
    for call in shown if full else shown[:_CALLS_SHOWN]:
        _print_call(call)
    say(err=not shown)
    *tally, verdict = str(result).split("\n")
    say("\n".join(map(safe, tally)))
    say(safe(verdict), fg=_COLOURS[result.verdict], bold=True)


def _print_call(call: "TrialCall") -> None:
    say(f"\n{call.id[:ID_LENGTH]}  {call.result}  {safe(brief(call.prompt or '', 90))}".rstrip(), bold=True)
    for label, texts in arms(call):
        for index, text in enumerate(texts):
            say(f"  {'' if index else label:<11}{safe(text)}")


def _next_steps(result: "Result") -> list[str]:
    """A changed decision may be the one that was wanted, and then an expectation makes it the reference."""
    if not result.calls or (first := result.calls[0]).result == "same":
        return ["export --expected -o cases.jsonl" if result.estimate.expected else "export -o cases.jsonl"]
    steps = [f"show {first.id[:ID_LENGTH]}"]
    if (answer := new_decision(first)) is not None:
        steps.append(f"trials {result.id[:ID_LENGTH]} --accept {shlex.quote(answer.label)}")
    return steps


def _row(trial: "Summary") -> list[object]:
    results = ", ".join(f"{count:,} {name}" for name, count in trial.counts.items() if count)
    change = brief("; ".join(trial.estimate.change), 60)
    return [trial.id[:ID_LENGTH], clock(trial.start), trial.verdict, trial.estimate.calls, results, change]

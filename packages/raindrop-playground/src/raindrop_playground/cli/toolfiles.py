"""`raindrop convert`, `check` and `diff`."""

from typing import Annotated

import typer

from raindrop import tools
from raindrop_playground.cli.common import AsJson, Db, counted, fail, notice, print_json, safe, say
from raindrop_playground.cli.diffs import print_diff
from raindrop_playground.cli.inputs import read_tools

_INPUT = "A file of tools in any shape, - for stdin, or a call: its id, a prefix of it, or last."
File = Annotated[str, typer.Argument(metavar="FILE", help=_INPUT)]
Side = Annotated[str, typer.Argument(help=_INPUT)]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="Settle the rules that depend on the model.")]
_TARGETS = f"One of {', '.join(tools.TARGETS)}."


def convert(
    file: File,
    to: Annotated[str, typer.Option(help=_TARGETS)],
    source: Annotated[str | None, typer.Option("--from", help="The file's format, if detection is wrong.")] = None,
    choice: Annotated[
        str | None, typer.Option(help="auto, none, required, a tool's name or JSON. Implies --body.")
    ] = None,
    body: Annotated[bool, typer.Option("--body", help="Print the request fields for the tools and choice.")] = False,
    repair: Annotated[bool, typer.Option("--repair", help="Rewrite schemas until the target takes them.")] = False,
    model: Model = None,
    as_json: Annotated[bool, typer.Option("--json", help="The output is JSON in any case.")] = False,
    db: Db = None,
) -> None:
    """Print a file's tools in another provider's shape. Losses go to stderr."""
    found = read_tools(file, db, source)
    if not body:
        found.choice = None  # a bare array has no place for it
    named = choice not in ("auto", "none", "required") and any(choice == tool.qualified_name for tool in found)
    result = tools.convert(found, to, {"name": choice} if named else choice, repair=repair, model=model)
    faults = tools.check(result.tools, to, model=model)
    print_json(result.body if body or choice else result.tools)
    _notify("loss", result.losses)
    _notify(f"{to} would refuse", faults)


def check(
    file: File, target: Annotated[str, typer.Option("--for", help=_TARGETS)], as_json: AsJson = False, db: Db = None
) -> None:
    """Name each tool and rule that a provider would refuse. Exits 1 if there is one."""
    found = read_tools(file, db)
    faults = tools.check(found, target)
    if as_json:
        print_json(faults)
    else:
        for fault in faults:
            say(safe(fault))
        notice(f"{counted(len(found), 'tool')}, {counted(len(faults), 'problem')} for {target}")
    if any(fault.severity == "error" for fault in faults):
        raise typer.Exit(1)


def diff(
    a: Side,
    b: Side,
    db: Db = None,
    as_json: AsJson = False,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 if the lists differ.")] = False,
) -> None:
    """Compare the tools of two files or calls."""
    if a == b == "-":
        fail("only one side can be stdin")
    result = tools.diff(read_tools(a, db), read_tools(b, db))
    if as_json:
        print_json(result)
    else:
        print_diff(result)
    if result and exit_code:
        raise typer.Exit(1)


def _notify(label: str, findings: list[tools.Finding]) -> None:
    """One line for each message, however many tools it concerns."""
    groups: dict[str, list[str]] = {}
    for finding in findings:
        groups.setdefault(f"{finding.message} [{finding.rule}]", []).extend([finding.tool] if finding.tool else [])
    for text, names in groups.items():
        notice(": ".join(filter(None, (label, ", ".join(names), text))))

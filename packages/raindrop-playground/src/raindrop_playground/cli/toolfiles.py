"""`raindrop convert`, `check` and `diff`."""

__lazy_modules__ = [
    "raindrop_playground.queries",
    "raindrop_playground.queries.checks",
    "raindrop_playground.text.notes",
]

import shlex
from typing import Annotated, Literal

import typer

from raindrop import tools
from raindrop.tools.impact import IMPACTS
from raindrop.tools.targets import target_name
from raindrop_playground.cli.common import AsJson, Db, fail, open_db, progress, suggest
from raindrop_playground.cli.filters import filtered
from raindrop_playground.cli.inputs import McpConfig, read_tools
from raindrop_playground.queries import Filter
from raindrop_playground.queries.checks import check_calls
from raindrop_playground.text.diffs import print_diff
from raindrop_playground.text.findings import errors_among, print_checked_lists, print_findings, print_upgrade, tally
from raindrop_playground.text.notes import on_checked_calls
from raindrop_playground.text.terminal import counted, notice, print_json

_INPUT = "A file of tools in any shape, - for stdin, a call (its id, a prefix of it, or last), mcp:NAME or mcp:URL."
_TARGETS = f"One of {', '.join(tools.TARGETS)}."

Source = Annotated[str | None, typer.Option("--from", help="The file's format, if detection is wrong.")]
Model = Annotated[str | None, typer.Option("--model", metavar="NAME", help="The model that the tools are for.")]
Side = Annotated[str, typer.Argument(help=_INPUT)]


def convert(
    file: Annotated[str, typer.Argument(metavar="FILE", help=_INPUT)],
    to: Annotated[str, typer.Option(help=_TARGETS)],
    source: Source = None,
    choice: Annotated[
        str | None, typer.Option(help="auto, none, required, a tool's name or JSON. Implies --body.")
    ] = None,
    body: Annotated[bool, typer.Option("--body", help="Print the request fields for the tools and choice.")] = False,
    repair: Annotated[bool, typer.Option("--repair", help="Rewrite schemas until the target takes them.")] = False,
    model: Model = None,
    as_json: Annotated[bool, typer.Option("--json", help="The output is JSON in any case.")] = False,
    db: Db = None,
    mcp_config: McpConfig = None,
) -> None:
    """Print a file's tools in another provider's shape. Losses, edits and what would be refused go to stderr."""
    target_name(to)  # A slip in it should not start a server first.
    found = read_tools(file, db, source, mcp_config=mcp_config)
    if not body:
        found.choice = None  # a bare array has no place for it
    model = model or found.model_at(to)
    named = choice not in ("auto", "none", "required") and any(choice == tool.qualified_name for tool in found)
    result = tools.convert(found, to, {"name": choice} if named else choice, repair=repair, model=model)
    findings = tools.check(result.tools, to, model=model)
    print_json(result.body if body or choice else result.tools)
    _notify("loss", result.losses)
    for edit in result.edits:
        notice(f"edit: {edit}")
    _notify(f"{to} would refuse", errors := errors_among(findings))
    _notify(f"{to} may refuse", [finding for finding in findings if finding.severity == "warning"])
    if errors and not repair:
        notice("--repair mends what an edit can")
    if result.argument_maps:
        notice(f"calls to {counted(len(result.argument_maps), 'tool')} need their arguments mapped back: see the edits")
    if errors and repair:
        raise typer.Exit(1)


@filtered
def check(
    filter: "Filter",
    target: Annotated[str, typer.Option("--for", help=_TARGETS)],
    files: Annotated[list[str] | None, typer.Argument(metavar="[FILE]...", help=_INPUT)] = None,
    calls: Annotated[bool, typer.Option("--calls", help="Check each distinct list that recorded calls had.")] = False,
    model: Model = None,
    source: Source = None,
    as_json: AsJson = False,
    db: Db = None,
    mcp_config: McpConfig = None,
) -> None:
    """Name each tool and rule that a provider would refuse. Exits 1 for an error, but not for a warning."""
    target_name(target)
    if calls == bool(files):
        fail("give either a FILE or --calls")
    findings: list[tools.Finding] = []
    refused = "CALL"
    if calls:
        findings = _check_calls(filter, target, model, db, as_json)
    elif filter != Filter():
        fail("filters choose recorded calls, so they need --calls")
    for file in files or ():
        found = read_tools(file, db, source, mcp_config=mcp_config)
        findings += (own := tools.check(found, target, model=model))
        shown = "mcp:URL" if file.startswith("mcp:http") else file  # A URL may hold a key.
        if errors_among(own):
            refused = shown
        if not as_json:
            print_findings(own)
            label = "" if files == [file] else f"{shown}: "
            notice(f"{label}{counted(len(found), 'tool')}, {tally(own)} for {target}")
    if files and as_json:
        print_json(findings)
    if errors_among(findings):
        if not as_json:
            suggest(db, f"convert {shlex.quote(refused)} --to {target} --repair")
        raise typer.Exit(1)


def _check_calls(
    filter: "Filter", target: str, model: str | None, db: str | None, as_json: bool
) -> list[tools.Finding]:
    checked = check_calls(open_db(db), target, filter, model, progress("Checked", "list"))
    if as_json:
        print_json(checked.lists)
    else:
        print_checked_lists(checked.lists)
    for note in on_checked_calls(checked, target):
        notice(note)
    return checked.findings


@filtered
def diff(
    filter: "Filter",
    a: Side,
    b: Side,
    full: Annotated[bool, typer.Option("--full", help="Cut nothing short, and show text word by word.")] = False,
    fail_on: Annotated[
        Literal["breaking", "additive", "wording", "cosmetic"] | None,
        typer.Option(help="Exit 1 for a change of this class, or of one that is listed before it."),
    ] = None,
    against_calls: Annotated[
        bool, typer.Option("--against-calls", help="Judge breaking changes by what recorded calls did.")
    ] = False,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 if the lists differ.")] = False,
    as_json: AsJson = False,
    db: Db = None,
    mcp_config: McpConfig = None,
) -> None:
    """Compare two lists of tools, and class each change as breaking, additive, wording or cosmetic."""
    if a == b == "-":
        fail("only one side can be stdin")
    if filter != Filter() and not against_calls:
        fail("filters choose recorded calls, so they need --against-calls")
    old, new = read_tools(a, db, mcp_config=mcp_config), read_tools(b, db, mcp_config=mcp_config)
    upgrade = open_db(db).upgrade(old, new, filter, progress("Checked", "tool call")) if against_calls else None
    result = tools.diff(old, new) if upgrade is None else upgrade
    if as_json:
        print_json(result)
    else:
        print_diff(result, full)
        if upgrade is not None:
            print_upgrade(upgrade)
        if any(change.impact == "wording" for tool in result.changed for change in tool.changes):
            notice("new wording can alter what the model calls; try it on recorded calls with: raindrop trial")
    present = {impact for impact in IMPACTS if result.classes[impact]}
    if upgrade is not None and not upgrade.breaks_use and fail_on == "breaking":
        present.discard("breaking")
    if (result and exit_code) or (fail_on and present.intersection(IMPACTS[: IMPACTS.index(fail_on) + 1])):
        raise typer.Exit(1)


def _notify(label: str, findings: list[tools.Finding]) -> None:
    """One line for each message, however many tools it concerns."""
    groups: dict[str, list[str]] = {}
    for finding in findings:
        names = groups.setdefault(f"{finding.message} [{finding.rule}]", [])
        if finding.tool:
            names.append(finding.tool)
    for text, names in groups.items():
        notice(": ".join(filter(None, (label, ", ".join(names), text))))

"""`raindrop convert`, `check` and `diff`."""

import shlex
from collections import Counter
from typing import Annotated, Literal

import typer

from raindrop import tools
from raindrop.tools.impact import IMPACTS
from raindrop.tools.targets import target_name
from raindrop_playground.cli.common import AsJson, Db, counted, fail, notice, print_json, safe, say
from raindrop_playground.cli.diffs import print_diff
from raindrop_playground.cli.inputs import McpConfig, read_tools

_INPUT = "A file of tools in any shape, - for stdin, a call (its id, a prefix of it, or last), mcp:NAME or mcp:URL."
_TARGETS = f"One of {', '.join(tools.TARGETS)}."
_SHOWN = 5  # findings for one tool under one rule; --json has them all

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
    _notify(f"{to} would refuse", errors := _errors(findings))
    _notify(f"{to} may refuse", [finding for finding in findings if finding.severity == "warning"])
    if errors and not repair:
        notice("--repair mends what an edit can")
    if result.argument_maps:
        notice(f"calls to {counted(len(result.argument_maps), 'tool')} need their arguments mapped back: see the edits")
    if errors and repair:
        raise typer.Exit(1)


def check(
    file: Annotated[str, typer.Argument(metavar="FILE", help=_INPUT)],
    target: Annotated[str, typer.Option("--for", help=_TARGETS)],
    target_model: Model = None,
    source: Source = None,
    as_json: AsJson = False,
    db: Db = None,
    mcp_config: McpConfig = None,
) -> None:
    """Name each tool and rule that a provider would refuse. Exits 1 for an error, but not for a warning."""
    target_name(target)
    found = read_tools(file, db, source, mcp_config=mcp_config)
    findings = tools.check(found, target, model=target_model)
    if as_json:
        print_json(findings)
    else:
        _print_findings(findings)
        notice(f"{counted(len(found), 'tool')}, {_tally(findings)} for {target}")
        if _errors(findings) and not file.startswith("mcp:http"):  # A URL may hold a key.
            notice(f"next: raindrop convert {shlex.quote(file)} --to {target} --repair")
    if _errors(findings):
        raise typer.Exit(1)


def diff(
    a: Side,
    b: Side,
    full: Annotated[bool, typer.Option("--full", help="Cut nothing short, and show text word by word.")] = False,
    fail_on: Annotated[
        Literal["breaking", "additive", "wording", "cosmetic"] | None,
        typer.Option(help="Exit 1 for a change of this class, or of one that is listed before it."),
    ] = None,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 if the lists differ.")] = False,
    as_json: AsJson = False,
    db: Db = None,
    mcp_config: McpConfig = None,
) -> None:
    """Compare two lists of tools, and class each change as breaking, additive, wording or cosmetic."""
    if a == b == "-":
        fail("only one side can be stdin")
    result = tools.diff(read_tools(a, db, mcp_config=mcp_config), read_tools(b, db, mcp_config=mcp_config))
    if as_json:
        print_json(result)
    else:
        print_diff(result, full)
        if any(change.impact == "wording" for tool in result.changed for change in tool.changes):
            notice("new wording can alter what the model calls; try it on recorded calls with: raindrop trial")
    failing = IMPACTS[: IMPACTS.index(fail_on) + 1] if fail_on else ()
    if (result and exit_code) or any(result.classes[impact] for impact in failing):
        raise typer.Exit(1)


def _errors(findings: list[tools.Finding]) -> list[tools.Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def _tally(findings: list[tools.Finding]) -> str:
    errors = len(_errors(findings))
    return f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"


def _print_findings(findings: list[tools.Finding], indent: str = "") -> None:
    """Errors come first."""
    seen = Counter[tuple[str, str | None, str]]()
    lines = []
    for finding in sorted(findings, key=lambda finding: finding.severity):
        kind = (finding.severity, finding.tool, finding.rule)
        seen[kind] += 1
        if seen[kind] <= _SHOWN:
            lines.append(f"{finding.severity}: {finding}")
    if len(lines) < len(findings):
        lines.append(f"and {len(findings) - len(lines):,} more of the same kinds (see --json)")
    for line in lines:
        say(indent + safe(line))


def _notify(label: str, findings: list[tools.Finding]) -> None:
    """One line for each message, however many tools it concerns."""
    groups: dict[str, list[str]] = {}
    for finding in findings:
        names = groups.setdefault(f"{finding.message} [{finding.rule}]", [])
        if finding.tool:
            names.append(finding.tool)
    for text, names in groups.items():
        notice(": ".join(filter(None, (label, ", ".join(names), text))))

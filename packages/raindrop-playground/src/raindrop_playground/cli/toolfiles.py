"""`raindrop convert`, `check` and `diff`."""

import os
import re
import sys
from typing import Annotated

import typer

from raindrop import tools
from raindrop.formats import get_format
from raindrop.tools.envelopes import ChangedListError
from raindrop.tools.jsonio import dumps
from raindrop.tools.model import Unknown
from raindrop.tools.parsing import Parsed
from raindrop_playground.cli.common import AsJson, Db, counted, fail, notice, open_db, print_json, safe, say
from raindrop_playground.cli.render import print_diff

File = Annotated[
    str, typer.Argument(metavar="FILE", help="A list of tools, one tool, an MCP reply or a request body; - for stdin.")
]
Side = Annotated[str, typer.Argument(help="A file, - for stdin, or a call: its id, a prefix of it, or last.")]
_TARGETS = f"One of {', '.join(tools.TARGETS)}."


def convert(
    file: File,
    to: Annotated[str, typer.Option(help=_TARGETS)],
    source: Annotated[str | None, typer.Option("--from", help="The file's format, if detection is wrong.")] = None,
    choice: Annotated[
        str | None, typer.Option(help="auto, none, required, a tool's name or JSON. Implies --body.")
    ] = None,
    body: Annotated[bool, typer.Option("--body", help="Print the request fields for the tools and choice.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="The output is JSON in any case.")] = False,
) -> None:
    """Print a file's tools in another provider's shape. Losses go to stderr."""
    found = _load(file, source)
    if not body:
        found.choice = None  # a bare array has no place for it
    named = choice not in ("auto", "none", "required") and any(choice == tool.qualified_name for tool in found)
    result = tools.convert(found, to, {"name": choice} if named else choice)
    faults = tools.check(result.tools, to)
    print_json(result.body if body or choice else result.tools)
    _notify("loss", result.losses)
    _notify(f"{to} would refuse", faults)


def check(file: File, target: Annotated[str, typer.Option("--for", help=_TARGETS)], as_json: AsJson = False) -> None:
    """Name each tool and rule that a provider would refuse. Exits 1 if there is one."""
    found = _load(file)
    faults = tools.check(found, target)
    if as_json:
        print_json(faults)
    else:
        for fault in faults:
            say(safe(fault))
        notice(f"{counted(len(found), 'tool')}, {counted(len(faults), 'problem')} for {target}")
    if faults:
        raise typer.Exit(1)


def diff(
    a: Side,
    b: Side,
    db: Db = None,
    as_json: AsJson = False,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 if the lists differ.")] = False,
) -> None:
    """Compare the tools of two files or calls."""
    result = tools.diff(_side(a, db), _side(b, db))
    if as_json:
        print_json(result)
    else:
        print_diff(result)
    if result and exit_code:
        raise typer.Exit(1)


def _side(name: str, db: str | None) -> list[tools.Tool]:
    if os.path.exists(name) or not re.fullmatch(r"last|[0-9a-fA-F]+(:[0-9a-fA-F]+)?", name):
        return _load(name)
    return open_db(db).tool_list(name)


def _load(file: str, dialect: str | None = None) -> Parsed:
    label = "stdin" if file == "-" else file
    try:
        found = tools.load(sys.stdin.buffer if file == "-" else file, dialect)
    except ChangedListError as error:
        offered = get_format(error.format).read_request(dumps(error.body).encode()).tools
        if isinstance(offered, Unknown):
            fail(f"{label}: the body does not show its tools ({offered.reason})")
        found = tools.parse(offered.tools)
        found.origins = dict.fromkeys(found.origins, error.dialect)
        found.choice = tools.parse_choice(error.body)
    except tools.ToolError as error:
        fail(f"{label}: {error}")
    if found.partial:
        notice(f"{label} is one page of a longer list: it has a nextCursor")
    return found


def _notify(label: str, findings: list[tools.Finding]) -> None:
    """One line for each message, however many tools it concerns."""
    groups: dict[str, list[str]] = {}
    for finding in findings:
        groups.setdefault(f"{finding.message} [{finding.rule}]", []).extend([finding.tool] if finding.tool else [])
    for text, names in groups.items():
        notice(": ".join(filter(None, (label, ", ".join(names), text))))

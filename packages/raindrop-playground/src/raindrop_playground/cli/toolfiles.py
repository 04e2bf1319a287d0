"""`raindrop convert`, `check` and `diff`."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import msgspec
import typer

import raindrop_playground
from raindrop import tools
from raindrop.formats import get_format
from raindrop.tools.envelopes import ChangedListError
from raindrop.tools.jsonio import dumps, encodable
from raindrop.tools.model import Unknown
from raindrop.tools.parsing import Parsed

File = Annotated[
    str, typer.Argument(metavar="FILE", help="A list of tools, one tool, an MCP reply or a request body; - for stdin.")
]
Side = Annotated[str, typer.Argument(help="A file, - for stdin, or a call: its id, a prefix of it, or last.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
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
    with _reporting():
        found = _load(file, source)
        if not body:
            found.choice = None  # a bare array has no place for it
        named = choice not in ("auto", "none", "required") and any(choice == tool.qualified_name for tool in found)
        result = tools.convert(found, to, {"name": choice} if named else choice)
        faults = tools.check(result.tools, to)
    _print_json(result.body if body or choice else result.tools)
    _notify("loss", result.losses)
    _notify(f"{to} would refuse", faults)


def check(file: File, target: Annotated[str, typer.Option("--for", help=_TARGETS)], as_json: AsJson = False) -> None:
    """Name each tool and rule that a provider would refuse. Exits 1 if there is one."""
    with _reporting():
        found = _load(file)
        faults = tools.check(found, target)
    if as_json:
        _print_json(faults)
    else:
        _print(map(str, faults))
        _print([f"{len(found)} tool(s), {len(faults)} problem(s) for {target}"], err=True)
    if faults:
        raise typer.Exit(1)


def diff(
    a: Side,
    b: Side,
    db: Annotated[str | None, typer.Option(help="The store; by default RAINDROP_DB.")] = None,
    as_json: AsJson = False,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 if the lists differ.")] = False,
) -> None:
    """Compare the tools of two files or calls."""
    with _reporting():
        result = tools.diff(_side(a, db), _side(b, db))
    if as_json:
        _print_json(result)
    else:
        _print(_describe(result))
    if result and exit_code:
        raise typer.Exit(1)


def _describe(result: tools.Diff) -> Iterator[str]:
    yield from (f"+ {name}" for name in result.added)
    yield from (f"- {name}" for name in result.removed)
    for tool in result.changed:
        yield f"~ {tool.name}"
        for change in tool.changes:
            values = {"added": [change.after], "removed": [change.before]}.get(
                change.kind, [change.before, change.after]
            )
            yield f"    {change.kind} {change.path}: {' -> '.join(_excerpts(*values))}"
    yield from (f"> {name} moved" for name in result.reordered)
    counts = ", ".join(f"{len(getattr(result, kind))} {kind}" for kind in ("added", "removed", "changed", "reordered"))
    yield counts + (f"; MCP metadata differs in {len(result.metadata)} (see --json)" if result.metadata else "")


def _excerpts(*values: Any, width: int = 70) -> list[str]:
    """Long values are cut around the place where they begin to differ."""
    texts = [dumps(value) for value in values]
    same = len(os.path.commonprefix(texts)) if len(texts) > 1 else 0  # noqa: RUF071
    start = same - 20 if same > width - 20 else 0
    return [
        f"{'...' * bool(start)}{text[start : start + width]}{'...' * (len(text) > start + width)}" for text in texts
    ]


def _load(file: str, dialect: str | None = None) -> Parsed:
    try:
        found = tools.load(sys.stdin.buffer if file == "-" else file, dialect)
    except ChangedListError as error:
        offered = get_format(error.format).read_request(dumps(error.body).encode()).tools
        if isinstance(offered, Unknown):
            raise tools.ToolError(f"{file}: the body does not show its tools ({offered.reason})") from None
        found = tools.parse(offered.tools)
        found.origins = dict.fromkeys(found.origins, error.dialect)
        found.choice = tools.parse_choice(error.body)
    except tools.ToolError as error:
        raise tools.ToolError(f"{'stdin' if file == '-' else file}: {error}") from None
    if found.partial:
        _print([f"{file} is one page of a longer list: it has a nextCursor"], err=True)
    return found


def _side(name: str, db: str | None) -> Any:
    if os.path.exists(name) or not re.fullmatch(r"last|[0-9a-fA-F]+", name):
        return _load(name)
    return raindrop_playground.open_store(db).tool_list(name)


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except tools.ToolError as error:
        _print([f"error: {error}"], err=True)
        raise typer.Exit(2) from None


def _notify(label: str, findings: list[tools.Finding]) -> None:
    """One line for each message, however many tools it concerns."""
    groups: dict[str, list[str]] = {}
    for finding in findings:
        groups.setdefault(f"{finding.message} [{finding.rule}]", []).extend([finding.tool] if finding.tool else [])
    _print((": ".join(filter(None, (label, ", ".join(names), text))) for text, names in groups.items()), err=True)


def _print(lines: Iterable[str], err: bool = False) -> None:
    """Names come from other people's servers, so control characters are shown rather than obeyed."""
    for line in lines:
        typer.echo(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], encodable(line)), err=err)


def _print_json(value: Any) -> None:
    plain = msgspec.to_builtins(value)
    try:
        data = msgspec.json.format(msgspec.json.encode(plain))
    except UnicodeEncodeError:  # a lone surrogate
        data = json.dumps(plain, indent=2).encode()
    typer.echo(data)

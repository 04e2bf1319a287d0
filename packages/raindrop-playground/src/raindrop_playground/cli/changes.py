"""The options that state a change to a recorded call."""

__lazy_modules__ = ["raindrop_playground.replay"]

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from raindrop.tools.jsonio import Json, loads
from raindrop_playground.cli.common import fail
from raindrop_playground.cli.inputs import read_declarations
from raindrop_playground.replay import Change, ReplayError


def _option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="The change")


Edit = Annotated[list[str] | None, _option("Replace the tools that this file names. Repeatable.", metavar="FILE")]
Add = Annotated[list[str] | None, _option("Append this file's tools. Repeatable.", metavar="FILE")]
Without = Annotated[list[str] | None, _option("Leave a tool out. Repeatable.", metavar="TOOL")]
Tools = Annotated[str | None, _option("Replace the list with a file's, a call's or mcp:NAME's.", metavar="FILE")]
Rename = Annotated[list[str] | None, _option("Rename a tool, in the history too. Repeatable.", metavar="OLD=NEW")]
OnlyCalled = Annotated[bool, _option("Leave out the tools that the agent never called.", "--only-called")]
Repair = Annotated[bool, _option("Rewrite the tools that the provider would refuse.", "--repair")]
Choice = Annotated[str | None, _option("auto, none, required, a tool's name or JSON.")]
System = Annotated[str | None, _option("Use this file's text as the system prompt.", metavar="FILE")]
Model = Annotated[str | None, _option("Ask this model instead.")]
Provider = Annotated[str | None, _option("Send it here instead: openai, anthropic, gemini, ...")]
Fields = Annotated[list[str] | None, _option("Set a field of the body; null removes it.", "--set", metavar="KEY=JSON")]
BaseUrl = Annotated[str | None, typer.Option(help="Another address. It gets no key but --key-env's.")]
KeyEnv = Annotated[str | None, typer.Option(metavar="NAME", help="The variable that holds the key.")]
AllowSideEffects = Annotated[
    bool, typer.Option("--allow-side-effects", help="Send even a call that may act on the world.")
]


def read_change(
    db: str | None,
    *,
    edit: list[str] | None,
    add: list[str] | None,
    without: list[str] | None,
    tools: str | None,
    rename: list[str] | None,
    system: str | None,
    mcp_config: str | None,
    fields: list[str] | None = None,
    **as_given: Any,
) -> "Change":
    """Reads the files that the options name. The other options are fields of `Change` as they stand."""

    def declarations(files: list[str] | None) -> list[Json]:
        return [each for file in files or () for each in read_declarations(file, db, mcp_config=mcp_config)]

    if [*(edit or ()), *(add or ()), tools, system].count("-") > 1:
        fail("only one file can be read from stdin")
    try:
        return Change(
            tools=None if tools is None else declarations([tools]),
            edit=declarations(edit),
            add=declarations(add),
            without=without or (),
            rename=_renames(rename or []),
            system=None if system is None else _text(system),
            extra_body=dict(map(_field, fields or ())),
            **as_given,
        )
    except ReplayError as error:
        fail(str(error))


def with_options(refusal: str) -> str:
    """A refusal's advice is worded for the page too. On the command line it names the option."""
    return refusal.replace("Allow side effects", "Give --allow-side-effects").replace("Allow repairs", "Give --repair")


def _renames(settings: list[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for setting in settings:
        old, _, new = setting.partition("=")
        if not (old and new):
            fail(f"--rename {setting}: give OLD=NEW")
        if names.setdefault(old, new) != new:
            fail(f"--rename gives {old} two new names")
    return names


def _text(file: str) -> str:
    """Editors end a file with a line break, which is no part of the prompt."""
    try:
        text = sys.stdin.read() if file == "-" else Path(file).read_text("utf-8-sig")
    except OSError as error:
        fail(f"--system {file}: {error.strerror}")
    except UnicodeDecodeError:
        fail(f"--system {file}: save it as UTF-8 text")
    return text.removesuffix("\n")


def _field(setting: str) -> tuple[str, Any]:
    key, _, value = setting.partition("=")
    try:
        if not key:
            raise ValueError
        return key, loads(value)
    except ValueError:
        fail(f"--set {key}: give KEY=VALUE, where the value must be JSON, as in temperature=0.2 or 'user=\"ann\"'")

"""The options that state a change to recorded calls, which `replay` and `trial` share."""

__lazy_modules__ = ["raindrop_playground.replay"]

import functools
import sys
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from raindrop.tools.jsonio import Json, loads
from raindrop_playground.cli.common import Db, fail
from raindrop_playground.cli.inputs import McpConfig, read_declarations
from raindrop_playground.replay import Change, ReplayError


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def changing(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter `change` with the options of `_read_change`. The command keeps its own `db`."""
    options = [each for each in signature(_read_change).parameters.values() if each.name != "db"]

    @functools.wraps(command)
    def with_options(*arguments: Any, **given: Any) -> None:
        change = _read_change(db=given["db"], **{each.name: given.pop(each.name) for each in options})
        command(*arguments, change=change, **given)

    parameters: list[Parameter] = []
    for each in signature(command).parameters.values():
        parameters += options if each.name == "change" else [each]
    with_options.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def _read_change(
    *,
    edit: Annotated[list[str] | None, _option("FILE", "Replace the tools that this file names. Repeatable.")] = None,
    add: Annotated[list[str] | None, _option("FILE", "Append this file's tools. Repeatable.")] = None,
    without: Annotated[list[str] | None, _option("TOOL", "Leave a tool out. Repeatable.")] = None,
    tools: Annotated[str | None, _option("FILE", "Replace the list with a file's, a call's or mcp:NAME's.")] = None,
    rename: Annotated[list[str] | None, _option("OLD=NEW", "Rename a tool, in the history too. Repeatable.")] = None,
    only_called: Annotated[bool, _flag("--only-called", "Leave out the tools that the agent never called.")] = False,
    repair: Annotated[bool, _flag("--repair", "Rewrite the tools that the provider would refuse.")] = False,
    choice: Annotated[str | None, _option("CHOICE", "auto, none, required, a tool's name or JSON.", "--choice")] = None,
    system: Annotated[str | None, _option("FILE", "Use this file's text as the system prompt.")] = None,
    model: Annotated[str | None, _option("NAME", "Ask this model instead.")] = None,
    provider: Annotated[str | None, _option("NAME", "Send it here instead: openai, anthropic, gemini, ...")] = None,
    fields: Annotated[list[str] | None, _option("KEY=JSON", "Set a body field; null removes it.", "--set")] = None,
    base_url: Annotated[str | None, _option("URL", "Another address. It gets no key but --key-env's.")] = None,
    key_env: Annotated[str | None, _option("NAME", "The variable that holds the key.")] = None,
    allow_side_effects: Annotated[
        bool, _flag("--allow-side-effects", "Send even a call that may act on the world.")
    ] = False,
    mcp_config: McpConfig = None,
    db: Db = None,
) -> "Change":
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
            only_called=only_called,
            repair=repair,
            choice=choice,
            model=model,
            provider=provider,
            base_url=base_url,
            key_env=key_env,
            allow_side_effects=allow_side_effects,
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
    """Editors leave line breaks at the end of a file, which are no part of the prompt."""
    try:
        text = sys.stdin.read() if file == "-" else Path(file).read_text("utf-8-sig")
    except OSError as error:
        fail(f"--system {file}: {error.strerror}")
    except UnicodeDecodeError:
        fail(f"--system {file}: save it as UTF-8 text")
    return text.rstrip()


def _field(setting: str) -> tuple[str, Any]:
    key, _, value = setting.partition("=")
    try:
        if not key:
            raise ValueError
        return key, loads(value)
    except ValueError:
        fail(f"--set {key}: give KEY=VALUE, where the value must be JSON, as in temperature=0.2 or 'user=\"ann\"'")

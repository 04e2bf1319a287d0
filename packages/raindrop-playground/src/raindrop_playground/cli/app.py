"""The list of commands. Each is imported only when it is asked for, so that none pays for another's libraries."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from raindrop_playground.cli.common import fail
from raindrop_playground.store import StoreError

# For each job, its commands and the `module:function` of each.
_JOBS = {
    "Record": {"run": "run:run", "proxy": "proxy:proxy", "import": "transfer:import_", "doctor": "doctor:doctor"},
    "Find the call": {"calls": "reading:calls", "trace": "reading:trace", "history": "reading:history"},
    "See why": {"show": "reading:show", "why": "reading:why", "tools": "reading:tools", "cache": "cache:cache"},
    "Prove the fix": {
        "replay": "replay:replay",
        "expect": "keeping:expect",
        "trial": "trial:trial",
        "trials": "trials:trials",
    },
    "Guard it in CI": {
        "export": "transfer:export",
        "diff": "toolfiles:diff",
        "check": "toolfiles:check",
        "convert": "toolfiles:convert",
    },
    "Serve and keep the store": {"ui": "ui:ui", "mcp": "mcp:mcp", "prune": "keeping:prune"},
}
COMMANDS = {name: place for commands in _JOBS.values() for name, place in commands.items()}
_WHOLE_SENTENCE = 200  # No summary is this long, so none is cut.


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        module, _, name = f"{__package__}.{COMMANDS.get(cmd_name)}".partition(":")
        if not name:
            return None
        function = getattr(importlib.import_module(module), name)
        single = typer.Typer(add_completion=False, rich_markup_mode=None)
        single.command(cmd_name, context_settings=getattr(function, "context_settings", None))(function)
        return typer.main.get_command(single)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for job, names in _JOBS.items():
            summaries = {name: self.get_command(ctx, name).get_short_help_str(_WHOLE_SENTENCE) for name in names}
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in summaries.items()])

    def invoke(self, ctx: Any) -> Any:
        with _one_line_errors():
            return super().invoke(ctx)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # `| head`, which typer ends quietly
        raise
    except StoreError as error:
        fail(str(error))
    except OSError as error:
        fail(": ".join(str(each) for each in (error.filename, error.strerror or error) if each))
    except ValueError as error:
        from raindrop.tools.model import ToolError

        if not isinstance(error, ToolError):
            raise
        fail(str(error))


# Typer's own tracebacks can show local variables, which hold prompts and keys.
app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from raindrop import __version__

        typer.echo(f"raindrop {__version__}")
        raise typer.Exit


@app.callback()
def raindrop(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """See exactly which tools a model was given, and which it called."""


def start(arguments: list[str]) -> None:
    """A `run` without options skips typer's parser, whose start-up would delay every program by 0.1 s."""
    match arguments:
        case ["run", "--", program, *rest]:
            _run([program, *rest])
        case ["run", program, *rest] if not program.startswith("-"):
            _run([program, *rest])
        case _:
            app(arguments, prog_name="raindrop")


def _run(command: list[str]) -> None:
    from raindrop_playground.cli.run import run

    try:
        with _one_line_errors():
            run(command)
    except typer.Exit as ended:
        raise SystemExit(ended.exit_code) from None

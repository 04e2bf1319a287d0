"""`raindrop proxy`."""

import errno
import os
import shlex
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raindrop_playground.cli.common import Db, fail
from raindrop_playground.cli.programs import SIGNAL_SECONDS, exit_as, run_program
from raindrop_playground.cli.run import summarise, writable_store
from raindrop_playground.loopback import is_loopback
from raindrop_playground.store import RUN_ID
from raindrop_playground.text.terminal import notice

if TYPE_CHECKING:
    from raindrop.records.offer import Override
    from raindrop_playground.proxy.upstreams import Upstream

QUEUE_BYTES = 2 * 2**30  # hundreds of calls with full context windows may end at the same moment


def proxy(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND [ARGS]...]", help="Without one, listen and print the variables to set."),
    ] = None,
    upstream: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=URL", help="A compatible service, reached through NAME_BASE_URL. Repeatable."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any that is free.")] = 0,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print no summary.")] = False,
    db: Db = None,
) -> None:
    """Record the model calls of a program in any language."""
    # The server's libraries are slow to import, and Python 3.13 has no lazy imports.
    from raindrop.context.scopes import Scope
    from raindrop_playground.proxy.serving import serving
    from raindrop_playground.proxy.upstreams import variables
    from raindrop_playground.store.sink import StoreSink

    run_id = os.urandom(8).hex()
    scope = Scope(parent=None, override=_override(), identity={RUN_ID: run_id})
    listener = _listen(port)
    port = listener.getsockname()[1]
    upstreams = _upstreams(upstream or [], port)
    settings = variables(upstreams, port, os.environ)
    path = writable_store(db, "proxy")

    status = 0
    with serving(listener, upstreams, StoreSink(path, QUEUE_BYTES), scope):
        if command:
            status = run_program(command, {**os.environ, **settings})
        else:
            _wait(settings, upstreams)
    if not quiet:
        offered = ", ".join(each.variable for each in upstreams)
        summarise(path, run_id, f"The program must take its base URL from one of {offered}.", named=bool(db))
    exit_as(status)


proxy.context_settings = {"allow_interspersed_args": False}  # type: ignore[attr-defined]


def _override() -> "Override | None":
    from raindrop import tools
    from raindrop.context.overrides import at_setup
    from raindrop.records.offer import Rank

    text = os.environ.get("RAINDROP_TOOLS", "").strip()
    try:
        return at_setup(tools.load(os.fsencode(text)), Rank.FACTORY) if text else None
    except tools.ToolError as error:
        fail(f"RAINDROP_TOOLS must be a JSON array of tools: {error}")


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
        fail(f"cannot listen on port {port}: {cause}")


def _upstreams(options: list[str], port: int) -> "list[Upstream]":
    from raindrop_playground.proxy.upstreams import BadUpstream, configured, in_dotenv_files, services

    later = in_dotenv_files(Path.cwd())
    try:
        upstreams = configured(os.environ, options, later)
    except BadUpstream as error:
        fail(str(error))
    for each in upstreams:
        if each.url.port == port and (is_loopback(each.url.host or "") or each.url.host == "0.0.0.0"):
            fail(f"{each.variable} points at this proxy itself: unset it, or give --upstream {each.variable}=URL")
    taken = {each.variable for each in upstreams}
    for name, (variable, _, rivals) in services().items():
        if variable not in taken:
            rival = next(each for each in (variable, *rivals) if each in taken or each in later)
            notice(
                f"raindrop: {variable} is not proxied, since the default would outrank {rival} in "
                f"{later.get(rival, 'the environment')}. To record those calls, give --upstream {name}=URL"
            )
    return upstreams


def _wait(settings: dict[str, str], upstreams: "list[Upstream]") -> None:
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        print(*(f"export {name}={shlex.quote(value)}" for name, value in settings.items()), sep="\n", flush=True)
        for each in upstreams:
            notice(f"{each.prefix} goes to {each.origin}")
        notice("Set these variables for the program. Ctrl+C stops.")
        while True:
            time.sleep(SIGNAL_SECONDS)

"""The options that choose calls, which several commands share."""

import functools
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

TIME = "an age (30m, 2h, 7d) or a date (2027-01-31T14:00)"

_FILTERS = {
    "since": ("TIME", f"Calls from this time on: {TIME}."),
    "until": ("TIME", "Calls before this time."),
    "user": ("ID", "Calls for this user."),
    "conversation": ("ID", "Calls in this conversation."),
    "event": ("NAME", "Calls in interactions with this event name."),
    "model": ("NAME", "Calls that asked for this model."),
    "provider": ("NAME", "Calls to this provider."),
    "tool": ("NAME", "Calls that list this tool or called it."),
    "called": ("NAME", "Calls that called this tool."),
    "trace": ("ID", "Calls in this trace: its id, a prefix, or last."),
}


def filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, a `Filter`, with an option for each condition."""

    @functools.wraps(command)
    def with_options(**options: Any) -> None:
        from raindrop_playground.queries import Filter

        command(Filter(**{name: options.pop(name) for name in _FILTERS}), **options)

    _, *parameters = signature(command).parameters.values()
    for name, (metavar, help) in _FILTERS.items():
        option = Annotated[str | None, typer.Option(f"--{name}", metavar=metavar, help=help)]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=option))
    with_options.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options

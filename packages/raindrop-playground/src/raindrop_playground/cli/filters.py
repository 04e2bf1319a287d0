"""The options that choose calls, which several commands share."""

__lazy_modules__ = ["raindrop_playground.queries"]

import functools
import shlex
from collections.abc import Callable, Container
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from raindrop_playground.queries import Filter

TIME = "an age (30m, 2h, 7d) or a date (2027-01-31T14:00)"

_FILTERS = {
    "search": ("TEXT", "Calls whose prompt, answer, arguments or results hold all these words."),
    "since": ("TIME", f"Calls from this time on: {TIME}."),
    "until": ("TIME", "Calls before this time."),
    "user": ("ID", "Calls for this user."),
    "conversation": ("ID", "Calls in this conversation."),
    "event": ("NAME", "Calls in interactions with this event name."),
    "agent": ("NAME", "Calls by this agent."),
    "service": ("NAME", "Calls from this service.name."),
    "release": ("VERSION", "Calls from this service.version."),
    "environment": ("NAME", "Calls from this deployment.environment.name."),
    "model": ("NAME", "Calls that asked for this model."),
    "provider": ("NAME", "Calls to this provider."),
    "tool": ("NAME", "Calls that list this tool or called it."),
    "called": ("NAME", "Calls that called this tool."),
    "trace": ("ID", "Calls in this trace: its id, a prefix, or last."),
}
_FLAGS = {
    "failed": "Calls that failed, or one of whose tools did.",
    "invalid": "Calls that gave a tool invalid arguments.",
    "expected": "Calls that carry an expectation.",
    "replays": "List replays too. Statistics never count them.",
}


def as_options(filter: "Filter", taken: Container[str] = ()) -> str:
    """The options that give a filter, each after a space. `taken` are the command's own, as in `filtered`."""
    given = {f"from-{name}" if name in taken else name: getattr(filter, name) for name in _FILTERS}
    texts = [f" --{option}={shlex.quote(value)}" for option, value in given.items() if value]
    return "".join(texts + [f" --{name}" for name in _FLAGS if getattr(filter, name) and name != "replays"])


def filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, a `Filter`, with an option for each condition.

    Where the command has an option of that name already, such as `--model`, the condition's is `--from-model`.
    """
    _, *parameters = signature(command).parameters.values()
    taken = {each.name for each in parameters}
    spelled = {name: f"from_{name}" if name in taken else name for name in (*_FILTERS, *_FLAGS)}

    @functools.wraps(command)
    def with_options(**options: Any) -> None:
        command(Filter(**{name: options.pop(option) for name, option in spelled.items()}), **options)

    for name, (metavar, help) in _FILTERS.items():
        option = Annotated[str | None, typer.Option(f"--{spelled[name].replace('_', '-')}", metavar=metavar, help=help)]
        parameters.append(Parameter(spelled[name], Parameter.KEYWORD_ONLY, default=None, annotation=option))
    for name, help in _FLAGS.items():
        flag = Annotated[bool, typer.Option(f"--{name}", help=help)]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=False, annotation=flag))
    with_options.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options

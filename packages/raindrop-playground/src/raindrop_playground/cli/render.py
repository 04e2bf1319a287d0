"""Results, for people."""

import os
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from raindrop.tools.jsonio import Json, dumps
from raindrop_playground.cli.common import counted, safe, say, table

if TYPE_CHECKING:
    from raindrop.tools.comparison import Diff
    from raindrop_playground.queries.results import Call, CallDetail

ID_LENGTH = 10
_BRIEF = 400  # characters of one part of a message
_RECENT = 8  # messages


def call_cells(call: "Call") -> list[str]:
    notes = ["replay"] * (call.replay_of is not None)
    if call.error is not None or call.outcome not in (None, "complete"):
        notes.append(call.outcome or "failed")
    called = _names(call.called, 40) if call.called else "-"
    time = f"{call.start.astimezone():%m-%d %H:%M:%S}"
    return [call.id[:ID_LENGTH], time, call.model or "-", called + "".join(f" ({note})" for note in notes)]


def print_calls(calls: "Iterable[Call]", err: bool = False) -> None:
    table(("id", "time", "model", "called", "offered"), ([*call_cells(call), offered(call)] for call in calls), err=err)


def offered(call: "Call") -> str:
    if call.tools is None:
        return f"unknown ({call.unknown})"
    listed = f"{len(call.tools)}: {_names(call.tools, 60)}" if call.tools else "none"
    return listed if call.capture == "exact" else f"{listed} [{' '.join(filter(None, (call.capture, call.source)))}]"


def print_call(call: "CallDetail", full: bool) -> None:
    say(f"Call {call.id}", bold=True)
    tokens = f"{call.input_tokens} in, {call.output_tokens or 0} out" if call.input_tokens is not None else None
    facts = {
        "trace": call.trace_id,
        "time": f"{call.start.astimezone():%Y-%m-%d %H:%M:%S %Z}, {call.seconds:.2f} s",
        "model": " ".join(filter(None, (call.provider, call.model))),
        "tokens": tokens,
        "outcome": call.outcome,
        "error": call.error,
        "user": call.user,
        "conversation": call.conversation,
        "event": call.event,
        "tool choice": call.choice and dumps(call.choice),
        "replay of": call.replay_of,
        "replays": ", ".join(replay.id[:ID_LENGTH] for replay in call.replays),
    }
    for label, value in facts.items():
        if value:
            say(f"  {label:<14}{safe(value)}")

    if call.definitions is None or call.tool_tokens is None:
        say(f"\nTools: unknown ({safe(call.unknown)})", bold=True)
    else:
        how = safe(", ".join(filter(None, (call.capture, call.source))))
        say(f"\nTools: {len(call.definitions) or 'none'} ({how})", bold=True)
        rows = [
            ("*" * (tool["name"] in call.called), tool["name"], estimate, _brief(tool.get("description", ""), 70))
            for tool, estimate in zip(call.definitions, call.tool_tokens, strict=True)
        ]
        if rows:
            table(("called", "name", "est. tokens", "description"), rows, right=(2,))
        for tool in call.definitions if full else ():
            say(safe(dumps(tool)))
    if call.changes:
        say(f"\nChanges since {(call.previous or '')[:ID_LENGTH]}", bold=True)
        print_diff(call.changes)

    shown = call.messages if full else call.messages[-_RECENT:]
    if messages := [*([{"role": "system", "parts": call.system}] if call.system else []), *shown]:
        left = len(call.messages) - len(shown)
        say("\nMessages" + (f" ({counted(left, 'earlier one')} left out; see --full)" if left else ""), bold=True)
        _print_messages(messages, full)
    if call.output:
        say("\nAnswer", bold=True)
        _print_messages(call.output, full)
    for made in call.tool_calls:
        for fault in made.faults:
            say(f"  invalid arguments for {safe(made.name)}: {safe(fault)}", fg="red")


def print_diff(diff: "Diff") -> None:
    for line in _describe(diff):
        say(safe(line))


def _describe(diff: "Diff") -> Iterator[str]:
    yield from (f"+ {name}" for name in diff.added)
    yield from (f"- {name}" for name in diff.removed)
    for tool in diff.changed:
        yield f"~ {tool.name}"
        for change in tool.changes:
            sides = {"added": [change.after], "removed": [change.before], "changed": [change.before, change.after]}
            yield f"    {change.kind} {change.path}: {' -> '.join(_excerpts(*sides[change.kind]))}"
    yield from (f"> {name} moved" for name in diff.reordered)
    counts = ", ".join(f"{len(getattr(diff, kind))} {kind}" for kind in ("added", "removed", "changed", "reordered"))
    yield counts + (f"; MCP metadata differs in {len(diff.metadata)} (see --json)" if diff.metadata else "")


def _excerpts(*values: Any, width: int = 70) -> list[str]:
    """Long values are cut around the place where they begin to differ."""
    texts = [dumps(value) for value in values]
    same = len(os.path.commonprefix(texts)) if len(texts) > 1 else 0  # noqa: RUF071
    start = same - 20 if same > width - 20 else 0
    return [
        f"{'...' * bool(start)}{text[start : start + width]}{'...' * (len(text) > start + width)}" for text in texts
    ]


def _print_messages(messages: list[Json], full: bool) -> None:
    for message in messages:
        parts = message.get("parts")
        for part in parts if isinstance(parts, list) else [message.get("content")]:
            text = _part(part) if full else _brief(_part(part), _BRIEF)
            say(f"  {safe(message.get('role')):<11}{textwrap.indent(text, ' ' * 13).lstrip()}")


def _part(part: Any) -> str:
    match part:
        case {"type": "text", "content": str(text)} | str(text):
            return text
        case {"type": "tool_call", "name": name}:
            return f"{name}({dumps(part.get('arguments', {}))})"
        case {"type": "tool_call_response", "response": response}:
            return response if isinstance(response, str) else dumps(response)
        case {"type": "reasoning", "content": text}:
            return f"[reasoning] {text}"
        case {"type": kind}:
            return f"[{' '.join(str(each) for each in (kind, part.get('name'), part.get('mime_type')) if each)}]"
    return dumps(part)


def _brief(text: str, width: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 3] + "..."


def _names(names: Sequence[str], width: int) -> str:
    """As many whole names as fit."""
    count, used = 1, len(names[0])
    while count < len(names) and (used := used + 2 + len(names[count])) <= width:
        count += 1
    return ", ".join(names[:count]) + (f", +{len(names) - count} more" if count < len(names) else "")

"""Calls and traces, for people."""

import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from raindrop.tools.comparison import Diff
from raindrop.tools.describing import describe_tool
from raindrop.tools.jsonio import Json, dumps
from raindrop_playground.prices.wording import dollars, left_out
from raindrop_playground.queries.results import Call, CallDetail, ServerOffer, Span, ToolUse, TraceDetail
from raindrop_playground.store.answers import UNRECORDED
from raindrop_playground.text.diffs import print_diff
from raindrop_playground.text.terminal import counted, safe, say, table

ID_LENGTH = 10
_PART_WIDTH = 400  # characters of one part of a message
_LINE_WIDTH = 100  # characters of one text in a tree
_RECENT_MESSAGES = 8
_UNFOLDED_TOOLS = 12
_ALTERED_TOOLS = 3
_DEEPEST_INDENT = 20  # levels of a tree

type Line = tuple[str, str | None]  # a text and its colour


def clock(time: datetime) -> str:
    return f"{time.astimezone():%m-%d %H:%M:%S}"


def brief(text: str, width: int | None) -> str:
    """On one line, and cut to a width if there is one."""
    text = " ".join(text.split())
    return text if width is None or len(text) <= width else text[: width - 3] + "..."


def names_within(names: Sequence[str], width: int) -> str:
    """As many whole names as fit."""
    count, used = 1, len(names[0])
    while count < len(names) and (used := used + 2 + len(names[count])) <= width:
        count += 1
    return ", ".join(names[:count]) + (f", +{len(names) - count} more" if count < len(names) else "")


def calls_table(calls: Sequence[Call], last_header: str, last_cells: Iterable[str], *, err: bool = False) -> None:
    """A column that would be empty throughout is left out."""
    columns = {
        "id": [call.id[:ID_LENGTH] for call in calls],
        "time": [clock(call.start) for call in calls],
        "agent": [brief(call.agent or "", 24) for call in calls],
        "model": [call.model or "" for call in calls],
        "cost": ["" if call.cost_usd is None else dollars(call.cost_usd) for call in calls],
        "prompt": [brief(call.prompt or "", 40) for call in calls],
        "called": [_decision(call) for call in calls],
        last_header: list(last_cells),
    }
    filled = {header: [cell or "-" for cell in cells] for header, cells in columns.items() if any(cells)}
    table(list(filled), zip(*filled.values(), strict=True), err=err)


def print_calls(calls: Iterable[Call], err: bool = False) -> None:
    listed = list(calls)
    calls_table(listed, "offered", map(_offered, listed), err=err)


def _decision(call: Call) -> str:
    notes = []
    if call.replay_of is not None:
        notes.append("replay")
    if call.error is not None or call.outcome not in (None, "complete"):
        notes.append(call.outcome or "failed")
    if call.ending and call.outcome != "submitted":
        notes.append(call.ending.replace("_", " "))
    if call.failed_tools:
        notes.append("tool failed")
    if call.expected is not None:
        notes.append(f"expected {names_within(call.expected, 30) if call.expected else 'none'}")
    return (names_within(call.called, 40) if call.called else "-") + "".join(f" ({note})" for note in notes)


def _offered(call: Call) -> str:
    if call.tools is None:
        return f"unknown ({call.unknown})"
    listed = f"{len(call.tools)}: {names_within(call.tools, 45)}" if call.tools else "none"
    return listed if call.capture == "exact" else f"{listed} [{_joined(' ', call.capture, call.source)}]"


def print_call(call: CallDetail, full: bool) -> None:
    say(f"Call {call.id}", bold=True)
    width = None if full else _PART_WIDTH
    asked = next((text for each in reversed(call.messages) if each.get("role") == "user" and (text := _said(each))), "")
    if asked:
        say(f"  {'prompt':<14}{safe(brief(asked, width))}")
    for label, (text, colour) in _labelled("decision", _decision_lines(call, call.tool_calls, width)):
        say(f"  {label:<14}{safe(text)}", fg=colour)
    if answer := " ".join(filter(None, map(_said, call.output))):
        say(f"  {'answer':<14}{safe(brief(answer, width))}")
    for remark in call.remarks:
        say(f"  {'':<14}{safe(remark)}", fg="red")
    if call.expected is not None:
        say(f"  {'expected':<14}{safe(', '.join(call.expected) or 'no tool')}")
    say()
    _print_facts(call)
    if call.changes:
        say(f"\nChanges since {(call.previous or '')[:ID_LENGTH]}", bold=True)
        print_diff(call.changes, full)
    _print_list(call, full)
    for server in call.servers:
        _print_server(server, full)

    shown = call.messages if full else call.messages[-_RECENT_MESSAGES:]
    system = [{"role": "system", "parts": call.system}] if call.system else []
    if system or shown:
        left = len(call.messages) - len(shown)
        say("\nMessages" + (f" ({counted(left, 'earlier one')} left out; see --full)" if left else ""), bold=True)
        _print_messages([*system, *shown], full)
    if call.output and full:
        say("\nAnswer", bold=True)
        _print_messages(call.output, full)


def _labelled(label: str, lines: Iterable[Line]) -> Iterator[tuple[str, Line]]:
    return (("" if index else label, line) for index, line in enumerate(lines))


def _decision_lines(call: Call, uses: Sequence[ToolUse], width: int | None) -> Iterator[Line]:
    """Each tool call, and beneath it what came of it."""
    if call.error is not None:
        yield f"the call failed: {brief(call.error, width) or 'no cause was recorded'}", "red"
    elif call.outcome == "submitted" and not uses:
        yield "not recorded; the call was submitted, to be answered later", None
    elif call.ending == UNRECORDED:
        yield "not recorded", None
    elif not uses:
        yield ("no tool" if call.outcome in (None, "complete") else f"no tool; the call was {call.outcome}"), None
    for use in uses:
        arguments = "" if use.arguments is None else brief(dumps(use.arguments), width)
        yield f"{use.name}({arguments})" + (", repeated with the same arguments" if use.repeated else ""), None
        if use.never_offered:
            yield "  it was never offered", "red"
        for fault in use.faults:
            yield f"  invalid arguments: {fault}", "red"
        took = "" if use.seconds is None else f" in {use.seconds:.2f} s"
        if use.outcome == "failed":
            yield f"  failed{took}: {brief(use.error or '', width)}", "red"
        elif use.outcome == "returned":
            yield f"  returned{took}" + ("" if use.result is None else f": {brief(_as_text(use.result), width)}"), None
        else:
            yield "  unanswered: no result was seen", "yellow"


def _print_facts(call: CallDetail) -> None:
    tokens = {
        "in": call.input_tokens,
        "of them from the cache": call.cache_read_tokens or None,
        "of them into the cache": call.cache_write_tokens or None,
        "out": call.output_tokens,
        "of them reasoning": call.reasoning_tokens or None,
    }
    facts = {
        "trace": call.trace_id,
        "time": f"{call.start.astimezone():%Y-%m-%d %H:%M:%S %Z}, {call.seconds:.2f} s",
        "agent": call.agent,
        "service": _joined(" ", call.service, call.release, call.environment),
        "model": _joined(" ", call.provider, call.model),
        "tokens": ", ".join(f"{count:,} {kind}" for kind, count in tokens.items() if count is not None),
        "cost": call.cost_usd is not None and dollars(call.cost_usd),
        "user": call.user,
        "conversation": call.conversation,
        "event": call.event,
        "tool choice": call.choice and dumps(call.choice),
        "replay of": call.replay_of,
        "replays": call.replays and names_within([replay.id[:ID_LENGTH] for replay in call.replays], 100),
    }
    for label, value in facts.items():
        if value:
            say(f"  {label:<14}{safe(value)}")


def _print_list(call: CallDetail, full: bool) -> None:
    if call.definitions is None or call.tool_tokens is None:
        say(f"\nTools: unknown ({safe(call.unknown)})", bold=True)
        return
    say(f"\nTools: {len(call.definitions) or 'none'} ({safe(_joined(', ', call.capture, call.source))})", bold=True)
    folded = not full and len(call.definitions) > _UNFOLDED_TOOLS
    rows, others = [], []
    for tool, estimate in zip(call.definitions, call.tool_tokens, strict=True):
        was_called = tool["name"] in call.called
        if folded and not was_called:
            others.append(tool["name"])
        else:
            rows.append(("*" if was_called else "", tool["name"], estimate, brief(tool.get("description", ""), 70)))
    if rows:
        table(("called", "name", "est. tokens", "description"), rows, right=(2,))
    if others:
        say(f"  not called: {safe(names_within(others, 200))}; see --full")
    for tool in call.definitions if full else ():
        say(safe(dumps(tool)))


def _print_server(server: ServerOffer, full: bool) -> None:
    label = _joined(" ", server.name, server.version)
    say(f"\nMCP server {safe(label)}: {server.listed} listed, {len(server.offered)} offered", bold=True)
    width = sys.maxsize if full else 200
    renamed = [f"{listed} as {offered}" for offered, listed in server.offered.items() if offered != listed]
    groups = {"renamed": renamed, "left out": server.left_out, "may be this server's": server.ambiguous}
    for heading, members in groups.items():
        if members:
            say(f"  {heading}: {safe(names_within(members, width))}")
    shown = server.altered if full else server.altered[:_ALTERED_TOOLS]
    if shown:
        say("  altered on the way to the request:")
        say("\n".join(f"  {safe(line)}" for tool in shown for line in describe_tool(tool, full)))
    if others := [tool.name for tool in server.altered[len(shown) :]]:
        say(f"  also altered: {safe(names_within(others, width))}; see --full")


def print_trace(trace: TraceDetail, full: bool) -> None:
    width = None if full else _LINE_WIDTH
    when = f"{trace.start.astimezone():%Y-%m-%d %H:%M:%S %Z}"
    cost = "" if trace.cost_usd is None else f", {dollars(trace.cost_usd)}{left_out(trace.unpriced_calls)}"
    say(f"Trace {trace.id}  {when}, {trace.seconds:.2f} s, {counted(trace.call_count, 'call')}{cost}", bold=True)
    known = {span.id for span in trace.spans}
    children = defaultdict[str | None, list[Span]](list)
    for span in trace.spans:
        children[span.parent_id if span.parent_id in known else None].append(span)
    # A tool's span is shown as the outcome of its call, and again only if something happened inside it.
    joined = {use.seconds for span in trace.spans for use in span.tool_calls}

    prompt, shown = None, set()
    # The spans at the bottom are reached only if they are each other's parents, and so have no root.
    left = [(span, 0) for span in (*reversed(trace.spans), *reversed(children[None]))]
    while left:
        span, depth = left.pop()
        if span.id in shown:
            continue
        shown.add(span.id)
        left += [(child, depth + 1) for child in reversed(children[span.id])]
        if span.call:
            lines = _call_lines(span, span.call, span.call.prompt != prompt, width)
            prompt = span.call.prompt
        elif span.kind == "tool" and span.seconds in joined and not children[span.id]:
            continue
        else:
            failure = "" if span.error is None else f"  failed: {brief(span.error, width)}"
            lines = iter([(f"{span.name}  {span.seconds:.2f} s{failure}", "red" if failure else None)])
        for text, colour in lines:
            say("  " * min(depth, _DEEPEST_INDENT) + safe(text), fg=colour)


def _call_lines(span: Span, call: Call, new_prompt: bool, width: int | None) -> Iterator[Line]:
    if new_prompt and call.prompt:
        yield f"> {brief(call.prompt, width)}", "cyan"
    listed = "tools unknown" if call.tools is None else counted(len(call.tools), "tool")
    cost = call.cost_usd is not None and dollars(call.cost_usd)
    yield _joined("  ", f"call {call.id[:ID_LENGTH]}", call.model, f"{call.seconds:.2f} s", listed, cost), None
    if span.changes:
        yield f"  list changed since {(span.previous or '')[:ID_LENGTH]}: {_summary(span.changes)}", "yellow"
    yield from ((f"  {text}", colour) for text, colour in _decision_lines(call, span.tool_calls, width))
    if call.ending and call.ending != UNRECORDED:
        yield f"  the answer ended by: {call.ending.replace('_', ' ')}", "red"


def _summary(changes: Diff) -> str:
    marked = [f"+{name}" for name in changes.added] + [f"-{name}" for name in changes.removed]
    marked += [f"~{tool.name}" for tool in (*changes.changed, *changes.metadata)]
    return names_within(marked, _LINE_WIDTH) if marked else "reordered"


def _print_messages(messages: list[Json], full: bool) -> None:
    for message in messages:
        parts = message.get("parts")
        for part in parts if isinstance(parts, list) else [message.get("content")]:
            text = _part(part) if full else brief(_part(part), _PART_WIDTH)
            say(f"  {safe(message.get('role')):<11}{textwrap.indent(text, ' ' * 13).lstrip()}")


def _said(message: Json) -> str:
    parts = message.get("parts")
    texts = (
        [part for part in parts if isinstance(part, dict) and part.get("type") == "text"] if type(parts) is list else []
    )
    return " ".join(map(_part, texts))


def _part(part: Any) -> str:
    match part:
        case {"type": "text", "content": str(text)} | str(text):
            return text
        case {"type": "tool_call", "name": name}:
            return f"{name}({dumps(part.get('arguments', {}))})"
        case {"type": "tool_call_response", "response": response}:
            return ("[error] " if part.get("is_error") else "") + _as_text(response)
        case {"type": "reasoning", "content": text}:
            return f"[reasoning] {text}"
        case {"type": kind}:
            return f"[{_joined(' ', kind, part.get('name'), part.get('mime_type'))}]"
    return dumps(part)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def _joined(separator: str, *values: object) -> str:
    return separator.join(str(value) for value in values if value)

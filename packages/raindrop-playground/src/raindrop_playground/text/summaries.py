"""The answers of `why`, `tools` and `history`, for people."""

from collections.abc import Iterator, Sequence

from raindrop_playground.prices.wording import dollars, left_out
from raindrop_playground.queries.results import (
    AgentHistory,
    Common,
    History,
    ListChange,
    ServerHistory,
    ServerUsage,
    Usage,
    Why,
)
from raindrop_playground.queries.verdicts import NEVER_OFFERED, VERDICTS
from raindrop_playground.text.calls import ID_LENGTH, brief, calls_table, names_within
from raindrop_playground.text.diffs import print_diff
from raindrop_playground.text.terminal import counted, did_you_mean, safe, say, table

_QUOTE_WIDTH = 160
_SUPPLIED = {  # The verdicts' reasons tell of the other statuses.
    "offered": "{name} came from the MCP server {server}.",
    "ambiguous": "{name} may have come from the MCP server {server}; the match is ambiguous.",
}
_USAGE_HEADERS = {
    "offered": "offered",
    "listed": "listed only",
    "called": "called",
    "failed": "failed",
    "invalid_arguments": "invalid",
    "repeated": "repeated",
    "versions": "versions",
    "estimated_tokens_each": "est. tokens each",
    "estimated_tokens": "est. tokens spent",
}


def print_why(why: Why) -> None:
    if not why.known:
        _print_unknown(why.tool, why.similar)
    say(f"{safe(why.tool)} in {counted(why.total, 'call')} ({counted(sum(why.turns.values()), 'turn')})", bold=True)
    for cause in why.causes:
        say(f"  {safe(cause.text)}", fg="red")
    for line in _outcome_lines(why.errors, why.usual_result):
        say(f"    {line}")

    width = max(len(f"{why.total:,}"), len("calls"))
    say(f"  {'calls':>{width}}  {'turns':>{width}}", dim=True)
    for verdict, count in why.counts.items():
        say(f"  {count:>{width},}  {why.turns[verdict]:>{width},}  {VERDICTS[verdict]}", dim=not count)
        for reason in why.reasons:
            if reason.verdict == verdict and reason.reason:
                say(f"  {'':>{2 * width}}      {reason.count:,}: {safe(reason.reason)}")
    for server in why.servers:
        if said := _SUPPLIED.get(server.status):
            label = " ".join(filter(None, (server.name, server.version)))
            say(safe(f"  In {counted(server.calls, 'call')}, {said.format(name=server.offered_as, server=label)}"))
    if why.calls:
        say()
        verdicts = ("called, never offered" if it.reason == NEVER_OFFERED else VERDICTS[it.verdict] for it in why.calls)
        calls_table(why.calls, "verdict", verdicts)


def print_usage(usage: Usage) -> None:
    headers = dict(_USAGE_HEADERS)
    for rare in ("listed", "repeated"):
        if not any(getattr(row, rare) for row in usage.tools):
            del headers[rare]
    if any(row.failed is None for row in usage.tools):
        del headers["failed"]
    titles = ["tool", *headers.values()]
    rows = [[row.name, *(f"{getattr(row, field):,}" for field in headers)] for row in usage.tools]
    if usage.cost_usd is not None:
        titles.append("est. cost")
        rows = [[*cells, dollars(row.cost_usd)] for cells, row in zip(rows, usage.tools, strict=True)]
    numbers = range(1, len(titles))
    for cells, row in zip(rows, usage.tools, strict=True) if usage.servers else ():
        cells.append(row.server or " or ".join(f"{name}?" for name in row.possible_servers) or "-")
    table([*titles, "server"] if usage.servers else titles, rows, right=numbers)
    if usage.servers:
        say()
        _print_servers(usage.servers)
    unknown = f" ({usage.unknown_calls:,} with unknown tools)" if usage.unknown_calls else ""
    say(f"\n{counted(usage.calls, 'call')}{unknown} spent an estimated {usage.estimated_tokens:,} tokens on tools.")
    if usage.cost_usd is not None:
        whole = f"{dollars(usage.calls_cost_usd)} that the calls cost{left_out(usage.unpriced_calls)}"
        say(f"That is about {dollars(usage.cost_usd)} of the {whole}.")
    for row in usage.tools:
        if row.never_offered:
            say(f"{safe(row.name)} was called {counted(row.never_offered, 'time')} without being offered.", fg="red")
    for row in sorted(usage.tools, key=lambda row: -(row.failed or 0)):
        if lines := list(_outcome_lines(row.errors, row.usual_result)):
            failures = f" failed in {row.failed:,} of {counted(row.called, 'call')}" if row.failed else ""
            say(f"{safe(row.name)}{failures}:", fg="red" if failures else None)
            say("\n".join(f"  {line}" for line in lines))
    if (idle := usage.never_called).tools:
        cost = f"about {dollars(idle.cost_usd)}" if idle.cost_usd is not None else f"{idle.estimated_tokens:,} tokens"
        were = "1 tool was" if len(idle.tools) == 1 else f"{len(idle.tools):,} tools were"
        say(f"{were} never called, and cost {cost}: {safe(names_within(idle.tools, _QUOTE_WIDTH))}", bold=True)
    if usage.unrecorded_answers:
        say(f"The answers of {counted(usage.unrecorded_answers, 'call')} were not recorded, and may have called any.")


def _print_servers(servers: Sequence[ServerUsage]) -> None:
    headers = (
        "server",
        "version",
        "tools listed",
        "tools offered",
        "called",
        "failed",
        "est. tokens spent",
        "est. cost",
    )
    rows = []
    for server in servers:
        counts = (server.listed, server.offered, server.called, server.failed, server.estimated_tokens)
        cells = ("-" if count is None else f"{count:,}" for count in counts)
        rows.append([server.name, ", ".join(server.versions) or "-", *cells, dollars(server.cost_usd)])
    table(headers, rows, right=range(2, len(headers)))


def _outcome_lines(errors: Sequence[Common], usual: Common | None) -> Iterator[str]:
    for error in errors:
        yield f"{counted(error.count, 'error')}: {safe(brief(error.text, _QUOTE_WIDTH))}"
    if usual:
        yield f"{usual.count:,} results were the same: {safe(brief(usual.text, _QUOTE_WIDTH))}"


def print_history(history: History, full: bool) -> None:
    if history.tool and not history.known:
        _print_unknown(history.tool, history.similar)
    for index, agent in enumerate(history.agents):
        say(("\n" if index else "") + f"{safe(_title(agent))}, in {counted(agent.calls, 'call')}", bold=True)
        if agent.more:
            say("(There are earlier changes; see --limit.)", dim=True)
        for change in agent.changes:
            when = f"{change.start.astimezone():%Y-%m-%d %H:%M:%S}"
            say(safe(f"{when}  call {change.call[:ID_LENGTH]}{_release(change)}"), fg="yellow")
            if change.changes:
                print_diff(change.changes, full)
            elif change.previous:
                say("the same tools, spelled differently, such as with keys in another order")
            elif history.tool:
                say(f"first recorded {'with' if history.tool in change.tools else 'without'} {safe(history.tool)}")
            else:
                names = f": {safe(names_within(change.tools, _QUOTE_WIDTH))}" if change.tools else ""
                say(f"first recorded with {counted(len(change.tools), 'tool')}{names}")
    for server in history.servers:
        _print_server_history(server, history.tool, full)


def _print_server_history(server: ServerHistory, tool: str | None, full: bool) -> None:
    place = ", ".join(filter(None, (server.service, server.environment)))
    say(f"\nMCP server {safe(server.name)}" + (f" ({safe(place)})" if place else ""), bold=True)
    if server.more:
        say("(There are earlier changes; see --limit.)", dim=True)
    for change in server.changes:
        versions = " -> ".join(dict.fromkeys(filter(None, (change.previous_version, change.version))))
        when = f"{change.start.astimezone():%Y-%m-%d %H:%M:%S}  call {change.call[:ID_LENGTH]}"
        say(safe(f"{when}  version {versions}" if versions else when), fg="yellow")
        if change.changes:
            print_diff(change.changes, full)
        elif change.changes is not None:
            say(f"no change to {safe(tool or 'its tools')}")
        elif tool:
            say(f"first recorded {'with' if change.tools else 'without'} {safe(tool)}")
        else:
            say(f"first recorded with {counted(len(change.tools), 'tool')}")


def _title(agent: AgentHistory) -> str:
    place = ", ".join(filter(None, (agent.service, agent.environment)))
    if agent.agent:
        return f"{agent.agent} ({place})" if place else agent.agent
    return place or "No named agent"


def _release(change: ListChange) -> str:
    if change.release and change.previous_release not in (None, change.release):
        return f"  release {change.previous_release} -> {change.release}"
    return f"  release {change.release}" if change.release else ""


def _print_unknown(tool: str, similar: Sequence[str]) -> None:
    say(safe(f"No known list holds a tool named {tool}.{did_you_mean(similar)}"), fg="red", bold=True)

"""What an answer leaves out, or why it is empty. The command line puts these on stderr, and MCP after the answer."""

from collections.abc import Iterator

from raindrop_playground.queries import Filter, Store
from raindrop_playground.queries.results import CheckedCalls, History, Usage, Why
from raindrop_playground.text.calls import names_within
from raindrop_playground.text.findings import errors_among
from raindrop_playground.text.terminal import counted

_NO_OUTCOMES = "Tools' failures are not available on ClickHouse, except for one run: see raindrop trace."


def on_nothing(store: Store) -> str:
    if store.calls(limit=1).items:
        return "No call matches."
    return f"No calls in {store.location}." + (" Record some with: raindrop run app.py" if store.writable else "")


def on_why(store: Store, why: Why, asked: str) -> Iterator[str]:
    if not why.total:
        yield on_nothing(store)
    if any(server.offered_as == why.tool != asked for server in why.servers):
        yield f"Requests hold {asked} under the name {why.tool}."
    elif why.tool != asked:
        yield f"Answers name a tool without its namespace, so this counts every tool named {why.tool}."
    if why.failed is None and why.counts["called"]:
        yield _NO_OUTCOMES


def on_usage(store: Store, usage: Usage) -> Iterator[str]:
    if not usage.calls:
        yield on_nothing(store)
    if any(row.called and row.failed is None for row in usage.tools):
        yield _NO_OUTCOMES
    if usage.unpriced_models:
        yield f"No price is known for {names_within(usage.unpriced_models, 100)}: give yours in RAINDROP_PRICES."


def on_history(store: Store, history: History, filter: Filter) -> Iterator[str]:
    if history.agents:
        return
    if history.servers:
        yield "None of these calls was offered a tool of that name."
    elif store.count(filter):
        yield "None of these calls lists that tool." if history.tool else "None of these calls has a known list."
    else:
        yield on_nothing(store)


def on_checked_calls(checked: CheckedCalls, target: str) -> Iterator[str]:
    failing = [each for each in checked.lists if errors_among(each.findings)]
    lists = f"{len(failing):,} of {counted(len(checked.lists), 'list')}"
    calls = f"{sum(each.calls for each in failing):,} of {counted(checked.calls, 'call')}"
    yield f"{target} would refuse {lists}, used in {calls}"
    if checked.unknown_calls:
        yield f"the tools of {counted(checked.unknown_calls, 'call')} are unknown, and were not checked"

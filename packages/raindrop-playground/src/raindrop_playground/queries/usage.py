"""What each tool cost, and how it was used."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from raindrop.tools.model import Tool, ToolList
from raindrop_playground.queries import servers
from raindrop_playground.queries.finding import Groups, situate
from raindrop_playground.queries.results import Common, ToolUsage, Usage
from raindrop_playground.store.engine import Engine, Selection
from raindrop_playground.store.results import as_text

BYTES_PER_TOKEN = 4.6  # docs/store.md says how far this holds.
_COMMON_ERRORS = 3
_LONGEST_QUOTE = 300


def estimate_tokens(tool: Tool) -> int:
    shown = replace(tool, provider=None, provider_options=None)  # No model reads these, such as MCP's icons.
    return round(len(shown.to_json().encode()) / BYTES_PER_TOKEN)


def usage(engine: Engine, selection: Selection) -> Usage:
    groups = situate(engine, engine.groups(selection))
    rows = _offers(groups)
    count_uses(engine, selection, groups, rows)
    return Usage(
        calls=sum(group.count for group, _ in groups),
        unknown_calls=sum(group.count for group, situation in groups if situation.tools is None),
        estimated_tokens=sum(row.estimated_tokens for row in rows.values()),
        tools=sorted(rows.values(), key=lambda row: (-row.estimated_tokens, row.name)),
        servers=servers.totals(engine, groups, rows),
    )


def _offers(groups: Groups) -> dict[str, ToolUsage]:
    """A row for each tool of a list, with all but its use."""
    offered, listed = Counter[ToolList](), Counter[ToolList]()
    latest: dict[ToolList, int] = {}
    for group, situation in groups:
        if situation.tools:
            (offered if situation.captured else listed)[situation.tools] += group.count
            latest[situation.tools] = max(group.start_ns, latest.get(situation.tools, 0))

    rows: dict[str, ToolUsage] = {}
    estimates: dict[str, int] = {}
    for tools in sorted(latest, key=latest.__getitem__):
        times_offered, times_listed, seen = offered[tools], listed[tools], set()
        for tool, document in zip(tools.tools, tools.documents, strict=True):
            row = rows.get(tool.name) or rows.setdefault(tool.name, ToolUsage(tool.name))
            if document not in estimates:
                estimates[document] = estimate_tokens(tool)
                row.versions += 1
            row.estimated_tokens_each = estimates[document]
            if not tool.defer_loading:
                row.estimated_tokens += estimates[document] * times_offered
            if tool.name not in seen:  # Several namespaces may hold one name.
                seen.add(tool.name)
                row.offered += times_offered
                row.listed += times_listed
    return rows


def count_uses(
    engine: Engine, selection: Selection, groups: Groups, rows: dict[str, ToolUsage], tool: str | None = None
) -> None:
    """Add to the rows, and add rows, for the calls to one tool or to each."""
    situations = {group.key: situation for group, situation in groups}
    sums = defaultdict[str, Counter[str]](Counter)
    for use in engine.uses(selection, [group for group, _ in groups], tool):
        if situation := situations.get(use.cohort):  # If there is none, it was written after the groups were read.
            row = rows.get(use.name) or rows.setdefault(use.name, ToolUsage(use.name))
            row.called += use.count
            row.invalid_arguments += use.invalid
            if situation.lacks(use.name):
                row.never_offered += use.count - use.server
            counts = sums[use.name]
            counts["failed"] += use.failed
            counts["unanswered"] += use.unanswered
            counts["repeated"] += use.repeated
    if not engine.counts_outcomes:
        return

    for name, row in rows.items():
        row.failed, row.unanswered, row.repeated = (sums[name][each] for each in ("failed", "unanswered", "repeated"))
    for name, error, count in engine.common_errors(selection, tool, _COMMON_ERRORS):
        if name in rows:
            rows[name].errors.append(Common(_quote(error), count))
    returned = {name: row.called - sums[name]["failed"] - sums[name]["unanswered"] for name, row in rows.items()}
    for name, result, count in engine.usual_results(selection, {name: n for name, n in returned.items() if n > 1}):
        rows[name].usual_result = Common(_quote(as_text(result)), count)


def _quote(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + "…"

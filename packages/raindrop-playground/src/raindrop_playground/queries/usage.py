"""What each tool cost, and how it was used."""

from collections import Counter, defaultdict

from msgspec import Struct

from raindrop.tools.model import ToolList
from raindrop_playground.prices import Prices, rounded, total
from raindrop_playground.queries import servers
from raindrop_playground.queries.finding import Groups, situate
from raindrop_playground.queries.results import Common, NeverCalled, ToolUsage, Usage
from raindrop_playground.queries.spending import Spent, spending
from raindrop_playground.store.answers import UNRECORDED
from raindrop_playground.store.engine import Engine, Selection
from raindrop_playground.store.estimates import estimate_each
from raindrop_playground.store.results import as_text

_COMMON_ERRORS = 3
_LONGEST_QUOTE = 300


class _ListUse(Struct):
    """The calls that gave one list to one model."""

    offered: int = 0
    listed: int = 0
    tokens: int = 0  # These two are of the calls that offered it.
    dollars: float | None = None


def usage(engine: Engine, prices: Prices, selection: Selection) -> Usage:
    groups = situate(engine, engine.groups(selection))
    spent = spending(engine, prices, selection, groups)
    rows = _offers(_list_uses(groups, spent))
    count_uses(engine, selection, groups, rows)
    calls, priced = sum(group.count for group, _ in groups), sum(each.priced_calls for each in spent.values())
    idle = _never_called(groups, rows)
    return Usage(
        calls=calls,
        unknown_calls=sum(group.count for group, situation in groups if situation.tools is None),
        unrecorded_answers=sum(group.count for group, _ in groups if group.offer.ending == UNRECORDED),
        estimated_tokens=sum(row.estimated_tokens for row in rows.values()),
        cost_usd=total(row.cost_usd for row in rows.values() if row.offered)[0] if priced else None,
        calls_cost_usd=rounded(sum(each.dollars for each in spent.values())) if priced else None,
        unpriced_calls=max(calls - priced, 0),
        unpriced_models=sorted(
            {group.origin.model or "" for group, _ in groups if spent[group.key].lacks_price} - {""}
        ),
        never_called=NeverCalled(
            tools=[row.name for row in idle],
            estimated_tokens=sum(row.estimated_tokens for row in idle),
            cost_usd=total(row.cost_usd for row in idle)[0],
        ),
        tools=sorted(rows.values(), key=_costliest),
        servers=servers.totals(engine, groups, rows),
    )


def _never_called(groups: Groups, rows: dict[str, ToolUsage]) -> list[ToolUsage]:
    """A provider's own tool, such as a remote toolset, is left out, since its calls may go by other names."""
    lists = {it.tools for _, it in groups if it.tools and it.captured and it.offer.ending != UNRECORDED}
    functions = {tool.name for tools in lists for tool in tools.tools if tool.type == "function"}
    offered = (rows[name] for name in functions)
    return sorted((row for row in offered if row.estimated_tokens and not row.called), key=_costliest)


def _costliest(row: ToolUsage) -> tuple[float, int, str]:
    return -(row.cost_usd or 0), -row.estimated_tokens, row.name


def _list_uses(groups: Groups, spent: dict[int, Spent]) -> dict[tuple[ToolList, str | None], _ListUse]:
    """By the list and the model. The one that was used last comes last."""
    uses: dict[tuple[ToolList, str | None], _ListUse] = {}
    for group, situation in sorted(groups, key=lambda pair: pair[0].start_ns):
        if not situation.tools:
            continue
        key, paid = (situation.tools, group.origin.priced_model), spent[group.key]
        uses[key] = use = uses.pop(key, None) or _ListUse()
        if not situation.captured:
            use.listed += group.count
            continue
        use.offered += group.count
        use.tokens += paid.tool_tokens
        if paid.priced_calls:
            use.dollars = (use.dollars or 0) + paid.tool_dollars
    return uses


def _offers(uses: dict[tuple[ToolList, str | None], _ListUse]) -> dict[str, ToolUsage]:
    """A row for each tool of a list, with all but its use. A list's tokens and dollars are shared out by size."""
    rows: dict[str, ToolUsage] = {}
    documents = set[str]()
    tokens, dollars = defaultdict[str, float](float), defaultdict[str, float](float)
    for (tools, model), use in uses.items():
        sizes, seen = estimate_each(tools, model), set()
        whole = sum(size for size, tool in zip(sizes, tools.tools, strict=True) if not tool.defer_loading)
        scale = min(use.tokens / (whole * use.offered), 1) if whole and use.offered else 1
        for tool, document, size in zip(tools.tools, tools.documents, sizes, strict=True):
            row = rows.get(tool.name) or rows.setdefault(tool.name, ToolUsage(tool.name))
            if document not in documents:
                documents.add(document)
                row.versions += 1
            row.estimated_tokens_each = size if tool.defer_loading else int(size * scale)
            part = 0 if tool.defer_loading else size
            tokens[tool.name] += part and use.tokens * part / whole
            if use.dollars is not None:
                dollars[tool.name] += part and use.dollars * part / whole
            if tool.name not in seen:  # Several namespaces may hold one name.
                seen.add(tool.name)
                row.offered += use.offered
                row.listed += use.listed
    for name, row in rows.items():
        row.estimated_tokens, row.cost_usd = int(tokens[name]), rounded(dollars[name]) if name in dollars else None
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

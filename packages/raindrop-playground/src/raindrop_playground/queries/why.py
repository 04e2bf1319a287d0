"""Did the model not have a tool, not use it, or use it in vain?"""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import asdict, replace

from raindrop_playground.prices import Prices
from raindrop_playground.queries import finding, views
from raindrop_playground.queries.finding import Groups
from raindrop_playground.queries.results import Cause, Judged, Reason, ToolUsage, Why
from raindrop_playground.queries.supply import Supply
from raindrop_playground.queries.usage import count_uses
from raindrop_playground.queries.verdicts import AS_TEXT, ENDINGS, VERDICTS
from raindrop_playground.store import BadQuery
from raindrop_playground.store.engine import Engine, Selection

_ORDER = list(VERDICTS)
_MOST_AGENTS = 5


def why(
    engine: Engine, prices: Prices, tool: str, selection: Selection, verdict: str | None, limit: int, cursor: str | None
) -> Why:
    if verdict and verdict not in VERDICTS:
        raise BadQuery(f"{verdict!r} is not a verdict; they are {', '.join(VERDICTS)}")
    groups = finding.situate(engine, engine.groups(selection, tool))
    name, known, similar = finding.tool_name(engine, tool, groups)
    supply = Supply(engine, tool, groups)
    if not any(group.called or tool in situation.by_name for group, situation in groups):
        name = supply.sole_name() or name  # A framework has put a prefix on the name that the server listed.
    if name != tool:
        return why(engine, prices, name, selection, verdict, limit, cursor)

    reasons = Counter[tuple[str, str]]()
    uncalled = {}  # The verdict of each cohort's calls that did not call the tool.
    for group, situation in groups:
        reasons[situation.judge(tool, [tool])] += group.called
        reasons[judged := supply.judge(situation)] += group.count - group.called
        uncalled[group.key] = judged[0]
    use = ToolUsage(tool)
    if any(group.called for group, _ in groups):
        count_uses(engine, selection, groups, {tool: use}, tool)
    elif engine.counts_outcomes:
        use.failed = 0

    listed = selection
    if verdict == "called":
        listed = replace(selection, called=(*selection.called, tool))
    elif verdict:
        listed = replace(selection, not_called=[tool], cohorts=[key for key in uncalled if uncalled[key] == verdict])
    page = finding.page(engine, listed, limit, cursor)
    calls = []
    for row, situation in finding.situate(engine, page.items):
        call = views.call(prices, row, situation)
        found, reason = supply.judge(situation, call.called)
        calls.append(Judged(**asdict(call), verdict=found, reason=reason))
    if supply.listed:
        known, similar = True, supply.other_names()
    elif not known:
        similar = supply.endings() or similar
    causes = [*_causes(engine, selection, groups, reasons, use), _other_agents(tool, groups, uncalled)]
    return Why(
        tool=tool,
        known=known,
        similar=similar,
        causes=[cause for cause in causes if cause.count],
        total=reasons.total(),
        counts={name: sum(count for (each, _), count in reasons.items() if each == name) for name in VERDICTS},
        turns=_turns(engine, selection, tool, uncalled),
        reasons=sorted(
            (Reason(*key, count) for key, count in reasons.items() if count),
            key=lambda each: (_ORDER.index(each.verdict), -each.count, each.reason),
        ),
        failed=use.failed,
        errors=use.errors,
        usual_result=use.usual_result,
        servers=supply.servers(),
        calls=calls,
        next=page.next,
    )


def _turns(engine: Engine, selection: Selection, tool: str, uncalled: dict[int, str]) -> dict[str, int]:
    turns = dict.fromkeys(VERDICTS, 0)
    for cohorts, count, called in engine.turns(selection, tool):
        if verdicts := [uncalled[key] for key in cohorts if key in uncalled]:
            turns["called"] += called
            turns[min(verdicts, key=_ORDER.index)] += count - called
    return turns


def _causes(
    engine: Engine, selection: Selection, groups: Groups, reasons: Counter[tuple[str, str]], use: ToolUsage
) -> Iterator[Cause]:
    """The likeliest first. Those that did not happen have a count of 0."""
    text = f"The model called it {_times(use.never_offered)} though it was never offered."
    yield Cause("never_offered", use.never_offered, text)
    for ending, reason in ENDINGS.items():
        if count := reasons["called", reason] + reasons["not_called", reason]:
            cohorts = [group.key for group, _ in groups if group.offer.ending == ending]
            words = _providers_words(engine, replace(selection, cohorts=cohorts))
            yield Cause(ending, count, f"In {_calls(count)}, {reason}{words}.")
    count = reasons["not_called", AS_TEXT]
    yield Cause("call_as_text", count, f"In {_calls(count)}, {AS_TEXT}, which no program runs.")
    text = f"Its arguments were invalid in {use.invalid_arguments:,} of {_calls(use.called)} to it."
    yield Cause("invalid", use.invalid_arguments, text)
    failed, answered = use.failed or 0, use.called - (use.unanswered or 0)
    if failed == answered:
        yield Cause("failed", failed, f"It failed every time: each result that it gave ({failed:,}) was an error.")
    else:
        yield Cause("failed", failed, f"It failed in {failed:,} of {_calls(use.called)} to it.")
    repeated = use.repeated or 0
    yield Cause("repeated", repeated, f"The model repeated a call to it, with the same arguments, {_times(repeated)}.")


def _other_agents(tool: str, groups: Groups, uncalled: dict[int, str]) -> Cause:
    """Where agents hand work to each other, the turn may have gone to one that never has the tool."""
    holders = {group.origin.agent for group, situation in groups if tool in situation.by_name}
    possible = {group.origin.agent for group, _ in groups if uncalled[group.key] != "not_offered"}
    lacking = [group for group, _ in groups if group.origin.agent and group.origin.agent not in possible]
    if not holders or None in holders:
        return Cause("other_agents", 0, "")
    text = f"Agents that had it: {_names(holders)}. Agents that never did: {_names(it.origin.agent for it in lacking)}."
    return Cause("other_agents", sum(group.count for group in lacking), text)


def _names(agents: Iterable[str | None]) -> str:
    names = sorted(set(filter(None, agents)))
    more = len(names) - _MOST_AGENTS
    return ", ".join(names[:_MOST_AGENTS]) + (f" and {more:,} more" if more > 0 else "")


def _providers_words(engine: Engine, selection: Selection) -> str:
    """How the provider put it, for the latest selected call."""
    for row in engine.calls(selection, 1):
        for record in engine.spans(row.trace_id, row.id, whole=False):
            return views.finish_note(record)
    return ""


def _calls(count: int) -> str:
    return "1 call" if count == 1 else f"{count:,} calls"


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"

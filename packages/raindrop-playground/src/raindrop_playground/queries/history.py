"""When each agent's list changed, in which release, and how."""

from collections import defaultdict

from raindrop.tools.comparison import diff
from raindrop.tools.model import ToolList
from raindrop_playground.queries import finding, servers, views
from raindrop_playground.queries.filters import moment, one_over
from raindrop_playground.queries.finding import Groups
from raindrop_playground.queries.results import AgentHistory, History, ListChange
from raindrop_playground.store.engine import CallRow, Engine, Selection


def history(engine: Engine, tool: str | None, selection: Selection, limit: int) -> History:
    groups = finding.situate(engine, engine.groups(selection, tool))
    known, similar = True, list[str]()
    if tool is not None:
        tool, known, similar = finding.tool_name(engine, tool, groups)
    lists = {group.offer.digest: situation.tools for group, situation in groups if situation.tools}

    # A call whose list is unknown proves no change, so it is passed over.
    by_agent = defaultdict[tuple[str | None, ...], Groups](list)
    for group, situation in sorted(groups, key=lambda pair: -pair[0].start_ns):
        if situation.tools:
            by_agent[group.origin.caller].append((group, situation))
    # Nor does a catalog or an override, beside the lists that the agent really sent.
    for key, own in by_agent.items():
        by_agent[key] = [(group, situation) for group, situation in own if situation.captured] or own
    agents = {key: own for key, own in by_agent.items() if tool is None or any(tool in it.by_name for _, it in own)}

    numbers: dict[tuple[str, ...], int] = {}
    versions = {digest: numbers.setdefault(_version(tools, tool), len(numbers)) for digest, tools in lists.items()}
    lanes = [{group.key: versions[group.offer.digest] for group, _ in own} for own in agents.values()]
    found = []
    for ((agent, service, environment), own), switches in zip(
        agents.items(), engine.switches(selection, lanes, one_over(limit)), strict=True
    ):
        found.append(
            AgentHistory(
                agent=agent,
                service=service,
                environment=environment,
                calls=sum(group.count for group, _ in own),
                changes=[_change(before, row, lists, tool) for before, row in switches[:limit]],
                more=len(switches) > limit,
            )
        )
    listed = servers.histories(engine, selection, groups, tool, limit)
    return History(
        tool=tool, known=known or bool(listed), similar=[] if listed else similar, agents=found, servers=listed
    )


def _version(tools: ToolList, tool: str | None) -> tuple[str, ...]:
    """What two lists share if they are the same, or the same as far as one tool goes."""
    if tool is None:
        return (tools.digest,)
    return tuple(document for each, document in zip(tools.tools, tools.documents, strict=True) if each.name == tool)


def _change(before: CallRow | None, row: CallRow, lists: dict[str | None, ToolList], tool: str | None) -> ListChange:
    new, changes = lists[row.offer.digest], None
    if before and tool is None:
        changes = views.changes(lists[before.offer.digest], new)
    elif before:
        old = lists[before.offer.digest]
        changes = diff([each for each in old.tools if each.name == tool], [it for it in new.tools if it.name == tool])
    return ListChange(
        call=row.id,
        trace_id=row.trace_id,
        start=moment(row.start_ns),
        release=row.origin.release,
        tools=new.names,
        previous=before.id if before else None,
        previous_release=before.origin.release if before else None,
        changes=changes,
    )

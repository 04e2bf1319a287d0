"""What each tool cost, and how it was used."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from raindrop.tools.model import Tool
from raindrop_playground.queries.results import ToolUsage, Usage
from raindrop_playground.queries.verdicts import Situation
from raindrop_playground.store.engine import Group

BYTES_PER_TOKEN = 4.6  # docs/store.md says how far this holds


def estimate_tokens(tool: Tool) -> int:
    shown = replace(tool, provider=None, provider_options=None)  # such as MCP's icons, which no model reads
    return round(len(shown.to_json().encode()) / BYTES_PER_TOKEN)


def usage(groups: list[tuple[Group, Situation]], uses: Iterable[tuple[int, str, str, int]]) -> Usage:
    rows: dict[str, ToolUsage] = {}
    versions: defaultdict[str, set[str]] = defaultdict(set)
    estimates: dict[str, int] = {}

    def row(name: str) -> ToolUsage:
        return rows.get(name) or rows.setdefault(name, ToolUsage(name))

    for group, situation in sorted(groups, key=lambda pair: pair[0].start_ns):
        if situation.tools is None:
            continue
        for tool, document in zip(situation.tools.tools, situation.tools.documents, strict=True):
            entry = row(tool.name)
            versions[tool.name].add(document)
            if document not in estimates:
                estimates[document] = estimate_tokens(tool)
            entry.estimated_tokens_each = estimates[document]
            if situation.captured and not tool.defer_loading:
                entry.estimated_tokens += estimates[document] * group.count
        for name in situation.by_name:
            if situation.captured:
                rows[name].offered += group.count
            else:
                rows[name].listed += group.count

    situations = {group.key: situation for group, situation in groups}
    for key, name, status, count in uses:
        if key in situations:  # or else it was written after the groups were read
            entry = row(name)
            entry.called += count
            if status == "invalid":
                entry.invalid_arguments += count
            elif status != "server" and situations[key].judge(name)[0] == "not_offered":
                entry.never_offered += count
    for name, documents in versions.items():
        rows[name].versions = len(documents)
    return Usage(
        calls=sum(group.count for group, _ in groups),
        unknown_calls=sum(group.count for group, situation in groups if situation.tools is None),
        estimated_tokens=sum(entry.estimated_tokens for entry in rows.values()),
        tools=sorted(rows.values(), key=lambda entry: (-entry.estimated_tokens, entry.name)),
    )

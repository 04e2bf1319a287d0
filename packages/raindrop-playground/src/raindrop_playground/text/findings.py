"""What `check` and `diff --against-calls` found, for people."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from raindrop.tools.findings import Finding
from raindrop_playground.text.terminal import counted, safe, say

if TYPE_CHECKING:
    from raindrop_playground.queries.results import CheckedList, Upgrade

_SHOWN = 5  # findings for one tool under one rule; --json has them all


def errors_among(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def tally(findings: list[Finding]) -> str:
    errors = len(errors_among(findings))
    return f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"


def print_findings(findings: list[Finding], indent: str = "") -> None:
    """Errors come first."""
    seen = Counter[tuple[str, str | None, str]]()
    lines = []
    for finding in sorted(findings, key=lambda finding: finding.severity):
        kind = (finding.severity, finding.tool, finding.rule)
        seen[kind] += 1
        if seen[kind] <= _SHOWN:
            lines.append(f"{finding.severity}: {finding}")
    if len(lines) < len(findings):
        lines.append(f"and {len(findings) - len(lines):,} more of the same kinds (see --json)")
    for line in lines:
        say(indent + safe(line))


def print_checked_lists(lists: "list[CheckedList]") -> None:
    for each in lists:
        if each.findings:
            listed = f"{counted(len(each.tools), 'tool')} in {counted(each.calls, 'call')}"
            say(f"{listed}, such as {each.call.partition(':')[2]}: {tally(each.findings)}", bold=True)
            print_findings(each.findings, "  ")


def print_upgrade(upgrade: "Upgrade") -> None:
    used = f"{counted(upgrade.tool_calls, 'call')} to these tools, in {counted(upgrade.calls, 'model call')}"
    say(f"\nRecorded use: {used}", bold=True)
    for name, count in upgrade.removed_called.items():
        say(f"  {safe(name)} is removed, and was called {counted(count, 'time')}", fg="red")
    by_tool = defaultdict[str, dict[str, list[str]]](lambda: defaultdict(list))
    for refusal in upgrade.refused:
        by_tool[refusal.tool]["; ".join(refusal.faults)].append(refusal.call)
    for name, causes in by_tool.items():
        say(f"  {safe(name)} would refuse {counted(sum(map(len, causes.values())), 'call')}:", fg="red")
        for cause, calls in sorted(causes.items(), key=lambda pair: -len(pair[1]))[:_SHOWN]:
            say(f"    {len(calls):,}: {safe(cause)} (the latest is {calls[-1]})")
        if len(causes) > _SHOWN:
            say(f"    and {len(causes) - _SHOWN:,} more causes (see --json)")
    for each in upgrade.unjudged:
        say(f"  {safe(each.tool)}: {counted(each.calls, 'call')} cannot be judged: {each.reason}", fg="yellow")
    if not upgrade.breaks_use:
        say("  No breaking change hits them.")

"""What providers refuse. `table` lists the rules; the other modules find their faults and repair them."""

from collections.abc import Iterable

from raindrop.tools.model import Tool
from raindrop.tools.rules.list_faults import StrictTotal
from raindrop.tools.rules.model import Rule, Subject, in_force
from raindrop.tools.rules.table import LIST_RULES, STRICT_RULES, TOOL_RULES


class Rules:
    """The rules that hold for one target and, if it is known, one model."""

    def __init__(self, target: str, model: str | None) -> None:
        self.target = target
        self.for_tools = in_force(TOOL_RULES, target, model)
        self.for_strict_tools = in_force(STRICT_RULES, target, model)
        self.for_lists = in_force(LIST_RULES, target, model)

    def strict_fault(self, tool: Tool) -> str | None:
        """The first reason why this tool cannot be strict."""
        subject = Subject(tool, self.target)
        return next((fault.message for rule in errors(self.for_strict_tools) for fault in rule.find(subject)), None)

    def past_strict_totals(self, tools: list[Tool], ids: tuple[str, ...]) -> dict[int, str]:
        """The strict tools that do not fit in the totals of these rules, by index and with the reason.

        Earlier tools are served first.
        """
        totals = [rule.find for rule in errors(self.for_lists) if rule.id in ids and isinstance(rule.find, StrictTotal)]
        left = {total: total.limit for total in totals}
        past = {}
        for index, tool in enumerate(tools):
            needs = {total: total.of(tool) for total in totals}
            if short := next((total for total in totals if needs[total] > left[total]), None):
                past[index] = f"a request takes {short.limit} {short.what}"
            else:
                left = {total: left[total] - needs[total] for total in totals}
        return past


def errors[Looked](rules: Iterable[Rule[Looked]]) -> list[Rule[Looked]]:
    return [rule for rule in rules if rule.severity == "error"]

"""Say what a target would refuse."""

from typing import Any

from raindrop.tools.choices import parse_choice
from raindrop.tools.findings import Finding
from raindrop.tools.parsing import parse
from raindrop.tools.rules import Rules
from raindrop.tools.rules.model import Fault, Offer, Rule, Subject
from raindrop.tools.targets import target_name


def check(declarations: Any, target: str, choice: Any = None, *, model: str | None = None) -> list[Finding]:
    """The rules of `target` that these tools break as they stand, in whatever shape they are written.

    `model` settles the rules that depend on it. A request body also supplies its choice, its model and its other
    settings.
    """
    target = target_name(target)
    tools = parse(declarations)
    rules = Rules(target, model or tools.model_at(target))
    found: list[Finding] = []
    for tool in tools:
        if tool.type != "function":
            continue
        name, subject = tool.qualified_name, Subject(tool, target, tools.gemini_schemas.get(tool.name))
        for rule in rules.for_tools:
            found += (_finding(rule, fault, name) for fault in rule.find(subject))
        for rule in rules.for_strict_tools if tool.strict else ():
            found += (_finding(rule, fault, name, "it cannot be strict: ") for fault in rule.find(subject))
    offer = Offer(tools, parse_choice(choice) or tools.choice, target, tools.request)
    return found + [_finding(rule, fault, fault.tool) for rule in rules.for_lists for fault in rule.find(offer)]


def _finding(rule: Rule[Any], fault: Fault, tool: str | None, opening: str = "") -> Finding:
    message = opening + fault.message
    if rule.models and rule.severity == "warning":
        message += " (it depends on the model)"
    return Finding(tool, rule.id, message, rule.severity, fault.place.path if fault.place else None, rule.source)

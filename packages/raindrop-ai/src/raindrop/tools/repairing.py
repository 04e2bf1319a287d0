"""Rewrite tools until a target's rules find no error in them."""

from typing import NamedTuple

from msgspec.structs import replace

from raindrop.tools.arguments import ArgumentMap
from raindrop.tools.findings import Edit
from raindrop.tools.jsonio import plain_copy
from raindrop.tools.model import Tool
from raindrop.tools.rules import Rules, errors, list_faults
from raindrop.tools.rules.model import Offer, Rule, Subject
from raindrop.tools.rules.repairs import refer_to_definitions
from raindrop.tools.schemas import Place

_MAX_PASSES = 100  # more than there are rules; only references that go round in a circle get so far


class Repaired(NamedTuple):
    tool: Tool
    edits: list[Edit]
    arguments: ArgumentMap | None = None  # None if its arguments need no mapping


def repair(tools: list[Tool], rules: Rules) -> list[Repaired]:
    """One result for each tool. What cannot be repaired is left for `check` to report."""
    loose = [_mend(Repaired(tool, []), rules.target, rules.for_tools) for tool in tools]
    results = [_keep_strict(each, rules) if each.tool.strict else each for each in loose]
    past = rules.past_strict_totals([each.tool for each in results], ("count", "strict"))
    for index, reason in past.items():
        results[index] = _without_strict(loose[index], rules.target, reason)
    return _load_some(results, rules)


def _keep_strict(loose: Repaired, rules: Rules) -> Repaired:
    strict = _mend(loose, rules.target, rules.for_tools + rules.for_strict_tools)
    reason = rules.strict_fault(strict.tool)
    return _without_strict(loose, rules.target, reason) if reason else strict


def _without_strict(each: Repaired, target: str, reason: str) -> Repaired:
    tool = replace(each.tool, strict=False if target == "openai-responses" else None)  # there, unset can mean on
    edit = Edit(tool.qualified_name, "strict", "strict", "keeps", f"turned strict off: {reason}")
    return each._replace(tool=tool, edits=[*each.edits, edit])


def _load_some(results: list[Repaired], rules: Rules) -> list[Repaired]:
    """Where every tool is deferred and may not be, load the search tool, or all of them if there is none."""
    tools = [each.tool for each in results]
    offer = Offer(tools, None, rules.target, {})
    if not any(rule.id == "deferred" and any(rule.find(offer)) for rule in errors(rules.for_lists)):
        return results
    can_search = any(map(list_faults.is_search_tool, tools))
    for index, (tool, edits, arguments) in enumerate(results):
        if not can_search or list_faults.is_search_tool(tool):
            edit = Edit(tool.qualified_name, "deferLoading", "deferred", "keeps", "loaded it from the start")
            results[index] = Repaired(replace(tool, defer_loading=None), [*edits, edit], arguments)
    return results


def _mend(start: Repaired, target: str, rules: list[Rule[Subject]]) -> Repaired:
    """Repair a copy. After each change the rules are tried from the first, since one edit can call for another."""
    tool, rules = start.tool, [rule for rule in errors(rules) if rule.repair]
    untouched = Subject(tool, target)
    broken = next((rule for rule in rules if tool.type == "function" and any(rule.find(untouched))), None)
    if broken is None:
        return start
    subject = Subject(replace(tool, input_schema=plain_copy(tool.input_schema)), target)
    subject.renamed = dict(start.arguments.renamed) if start.arguments else {}
    try:
        edits = start.edits + _secure_references(subject, broken.id)
        for _ in range(_MAX_PASSES):
            if not (made := next(filter(None, (_apply(rule, subject) for rule in rules)), None)):
                break
            edits += made
    except RecursionError:  # following its references would never end
        return start
    if edits == start.edits:
        return start
    tool = replace(subject.tool, input_schema=subject.schema or tool.input_schema)
    were_optional = {
        place.path: names
        for place in subject.places
        if (names := subject.were_optional.get(id(place.node.get("properties"))))
    }
    mapped = subject.renamed or were_optional
    return Repaired(tool, edits, ArgumentMap(subject.schema, subject.renamed, were_optional) if mapped else None)


def _secure_references(subject: Subject, rule: str) -> list[Edit]:
    """A reference into the body of the schema would be left pointing at something else by an edit there."""
    edits = [
        Edit(subject.tool.qualified_name, place.path, rule, effect, message)
        for place in subject.places
        for effect, message in refer_to_definitions(subject, place, "")
    ]
    subject.edited()
    return edits


def _apply(rule: Rule[Subject], subject: Subject) -> list[Edit]:
    """Repair each fault of one rule. Inner places go first, so that no edit moves one that is still to come."""
    assert rule.repair
    made = []
    for fault in reversed(list(rule.find(subject))):
        place = fault.place or subject.root
        edits = []
        for effect, message in rule.repair(subject, place, fault.key):
            effect = "narrows" if effect == "widens" and _may_invert(place) else effect
            edits.append(Edit(subject.tool.qualified_name, place.path, rule.id, effect, message))
        made.append(edits)
    if any(made):
        subject.edited()
    return [edit for edits in reversed(made) for edit in edits]


def _may_invert(place: Place) -> bool:
    """Whether the whole schema can accept less when this part of it accepts more."""
    return place.parent is not None and (place.keyword in ("not", "if", "oneOf") or _may_invert(place.parent))

"""Judge what a change to a tool means for its callers. What cannot be judged is breaking."""

import json
from typing import Any, Literal

from raindrop.tools.jsonio import Json, objects
from raindrop.tools.schemas import (
    COMBINATORS,
    DEFINITIONS,
    NAMED,
    NESTED,
    WORDING,
    Place,
    constrains,
    properties_of,
    required_of,
    types_of,
    walk,
)

type Impact = Literal["breaking", "additive", "wording", "cosmetic"]

IMPACTS: tuple[Impact, ...] = ("breaking", "additive", "wording", "cosmetic")  # the gravest first

_LOWER_BOUNDS = {"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"}
_UPPER_BOUNDS = {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"}
_ONE_SCHEMA = {"items", "additionalProperties", "propertyNames"}
# A schema accepts no less without one of these. Another keyword may loosen its neighbour, as `prefixItems` does.
_REMOVABLE = (
    _LOWER_BOUNDS
    | _UPPER_BOUNDS
    | _ONE_SCHEMA
    | {"type", "enum", "const", "required", "pattern", "format", "multipleOf", "uniqueItems", "not"}
)
_INVERTING = ("not", "if", "oneOf", "contains")  # the whole may accept less when a schema under these accepts more


def worst(impacts: list[Impact]) -> Impact:
    return min(impacts, key=IMPACTS.index)


class SchemaChange:
    """Two versions of one tool's input schema."""

    def __init__(self, old: Json, new: Json) -> None:
        self.old = {place.path: place for place in walk(old)}
        self.new = {place.path: place for place in walk(new)}
        places = [*self.old.values(), *self.new.values()]
        self.references = {place.node["$ref"] for place in places if isinstance(place.node.get("$ref"), str)}
        self.inverted_reference = any("$ref" in place.node and _is_inverted(place) for place in places)
        # These two depend on everything around them, so beside them no change to a constraint can be judged.
        self.entangled = any(place.node.keys() & {"unevaluatedProperties", "unevaluatedItems"} for place in places)
        self.declared = {name for place in self.old.values() for name in properties_of(place.node)}

    def impact(self, path: str) -> Impact:
        """Of the change at this path, such as `#/properties/id/type`."""
        if path == "#":
            return _compare(self.old["#"].node, self.new["#"].node)
        above, steps = path, list[str]()
        while not steps or above not in self.old or above not in self.new:
            above, _, step = above.rpartition("/")
            steps.insert(0, step.replace("~1", "/").replace("~0", "~"))
        place, keyword = self.old[above], steps[0]
        if keyword in WORDING:
            return "wording"
        if keyword in DEFINITIONS:
            return "breaking" if self._changes_a_target(path) else "cosmetic"
        if not constrains(keyword):
            return "cosmetic"
        if self._only_branches_moved(place):
            return "cosmetic"
        impact = self._of_keyword(place, keyword, steps[1:])
        inverted = _is_inverted(place) or (self.inverted_reference and self._lies_in_a_target(above))
        return "breaking" if impact == "additive" and (inverted or self.entangled) else impact

    def _of_keyword(self, place: Place, keyword: str, steps: list[str]) -> Impact:
        old, new = place.node, self.new[place.path].node
        if keyword == "properties" and isinstance(new.get(keyword, {}), dict):
            names = steps[:1] or [*properties_of(old), *properties_of(new)]
            return worst([self._of_property(place, new, name) for name in names] or ["cosmetic"])
        if keyword in NAMED | NESTED and any(each.startswith(f"{place.path}/{keyword}/") for each in self.references):
            return "breaking"  # a reference may now point to something else
        if not _implies(old, new, keyword):
            return "breaking"
        return "cosmetic" if _implies(new, old, keyword) else "additive"

    def _of_property(self, place: Place, new: Json, name: str) -> Impact:
        """A parameter that is gone breaks its callers even if the schema lets it pass, since the tool ignores it."""
        old = place.node
        if name not in properties_of(new):
            return "additive" if _became_a_branch(old, new) else "breaking"
        if name in properties_of(old):
            return _compare(old["properties"][name], new["properties"][name])
        shared = place.keyword in (*COMBINATORS, "then", "else") or not old.keys().isdisjoint((*COMBINATORS, "$ref"))
        free_keys = isinstance(old.get("additionalProperties"), dict) and old["additionalProperties"]
        already_passed = (shared and name in self.declared) or free_keys or "patternProperties" in old
        return "breaking" if already_passed or name in required_of(new) + required_of(old) else "additive"

    def _only_branches_moved(self, place: Place) -> bool:
        """Whether this place differs only because the branches of a union above it have changed places."""
        while place.parent is not None:
            if place.keyword in COMBINATORS:
                old, new = place.parent.node[place.keyword], self.new[place.parent.path].node[place.keyword]
                if sorted(map(_key, old)) == sorted(map(_key, new)):
                    return not any(each.startswith(f"{place.parent.path}/{place.keyword}/") for each in self.references)
            place = place.parent
        return False

    def _changes_a_target(self, path: str) -> bool:
        """Whether a definition at this path is in use and was replaced or removed, and not merely added."""
        used = (place.node.get("$ref") for place in self.new.values())
        targets = (each for each in used if isinstance(each, str) and f"{each}/".startswith(f"{path}/"))
        return any(target not in self.new or target in self.old for target in targets)

    def _lies_in_a_target(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{reference}/") for reference in self.references)


def of_output_schema(old: Any, new: Any) -> Impact:
    """A caller reads results, so here it is the schema that accepts more that breaks."""
    if old is None or new is None:
        return "additive" if old is None else "breaking"
    return _compare(new, old)


def _compare(old: Any, new: Any) -> Impact:
    if not _covers(old, new):
        return "breaking"
    return "cosmetic" if _covers(new, old) else "additive"


def _is_inverted(place: Place) -> bool:
    return place.parent is not None and (place.keyword in _INVERTING or _is_inverted(place.parent))


def _covers(old: Any, new: Any) -> bool:
    """Whether `new` surely accepts all that `old` does, and drops none of its parameters."""
    old, new = ({} if each is True else each for each in (old, new))
    if old is False or not isinstance(old, dict) or not isinstance(new, dict):
        return old is False or _key(old) == _key(new)
    if new.keys() & {"unevaluatedProperties", "unevaluatedItems"}:
        return _key(old) == _key(new)
    return all(_implies(old, new, keyword) for keyword in old.keys() | new.keys() if constrains(keyword))


def _implies(old: Json, new: Json, keyword: str) -> bool:
    """Whether whatever `old` accepts surely passes this one keyword of `new`."""
    before, after = old.get(keyword), new.get(keyword)
    if keyword in old and keyword in new and _key(before) == _key(after):
        return True
    if keyword not in new:
        if keyword == "properties":
            return not before or _became_a_branch(old, new)
        return keyword in _REMOVABLE or keyword in COMBINATORS or _became_a_branch(old, new)
    if keyword == "anyOf":
        return _fits_a_branch(old, new)
    if keyword not in old and (branches := objects(old.get("anyOf") or old.get("oneOf"))):
        # The other keywords go too, since the reach of some, such as `additionalProperties`, depends on them.
        return branches == (old.get("anyOf") or old.get("oneOf")) and all(_covers(each, new) for each in branches)
    if keyword == "type":
        allowed = types_of(new) + (["integer"] if "number" in types_of(new) else [])
        return bool(types_of(old)) and all(kind in allowed for kind in types_of(old))
    if keyword in ("enum", "const"):
        values, listed = _values(old), after if keyword == "enum" else [after]
        return values is not None and isinstance(listed, list) and set(map(_key, values)) <= set(map(_key, listed))
    if keyword == "required":
        return isinstance(after, list) and set(required_of(new)) <= set(required_of(old))
    if keyword in _LOWER_BOUNDS | _UPPER_BOUNDS and {type(before), type(after)} <= {int, float}:
        return bool(after <= before if keyword in _LOWER_BOUNDS else after >= before)  # type: ignore[operator]
    if keyword in _ONE_SCHEMA:
        return _covers(old.get(keyword, True), after)
    if keyword == "properties" and isinstance(after, dict):
        others = old.get("additionalProperties", True) if "patternProperties" not in old else True
        kept = all(name in after for name in properties_of(old))
        return kept and all(_covers(properties_of(old).get(name, others), schema) for name, schema in after.items())
    return keyword == "uniqueItems" and after is False


def _fits_a_branch(old: Json, new: Json) -> bool:
    """Whether `old`, or each of its own branches, is covered by a branch of the `anyOf` in `new`."""
    wanted, had = new.get("anyOf"), old.get("anyOf") or old.get("oneOf")
    cases = had if isinstance(had, list) else [old]
    return isinstance(wanted, list) and all(any(_covers(case, branch) for branch in wanted) for case in cases)


def _became_a_branch(old: Json, new: Json) -> bool:
    return set(filter(constrains, new)) == {"anyOf"} and _fits_a_branch(old, new)


def _values(node: Json) -> list[Any] | None:
    """The only values that a schema accepts, if it lists them."""
    if "const" in node:
        return [node["const"]]
    return node["enum"] if isinstance(node.get("enum"), list) else None


def _key(value: Any) -> str:
    """Equal for equal JSON, which `==` is not: Python holds that True == 1."""
    return json.dumps(value, sort_keys=True)

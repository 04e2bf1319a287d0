"""Called arguments against the schema that was offered."""

import pytest

from raindrop.records import attributes as names
from raindrop_playground.store.arguments import faults
from support.data import catalog, catalog_names, needs_data
from support.stores import call, function

DRAFT7 = "http://json-schema.org/draft-07/schema#"
SLOW, SLOW_KEY = "^([a-z]+_?)+$", "a" * 60 + "-"  # `re` would never finish


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "dict", "properties": {"n": {"type": "float"}}}, {"n": 1.5}, {"n": "1.5"}),
        ({"type": "any", "maximum": 3}, 2, 4),
        ({"type": "STRING", "nullable": True}, None, 1),
        ({"type": "string", "required": True, "minLength": "x", "enum": "ab"}, "c", 1),
        ({"$schema": DRAFT7, "type": "tuple", "items": [{"type": "integer"}]}, [1, "a"], ["a"]),
        ({"minimum": 5, "exclusiveMinimum": True}, 6, 5),
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"pattern": "^(a+)+$"}, "aaa", "a" * 100 + "!"),
        ({"propertyNames": {"pattern": SLOW}}, {"ab_c": 1}, {SLOW_KEY: 1}),
        ({"patternProperties": {SLOW: {"type": "integer"}}}, {SLOW_KEY: "x", "ab": 1}, {"ab": "x"}),
        ({"patternProperties": {SLOW: {}}, "additionalProperties": False}, {"ab": 1}, {SLOW_KEY: 1}),
        ({"patternProperties": {SLOW: {}}, "unevaluatedProperties": False, "maxProperties": 0}, {}, {SLOW_KEY: 1}),
        ({"patternProperties": {"^(?!x)": {}}, "additionalProperties": False, "type": "object"}, {"a": 1}, 1),
        ({"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": False}, {"a": 1}, {"b": 1}),
        ({"not": {"pattern": "^(?=x)"}, "type": "string"}, "a", 1),
        ({"oneOf": [{"pattern": "^(?=x)"}, {"pattern": "^a"}], "type": "string"}, "a", 1),
        ({"uniqueItems": True}, [{"n": n} for n in range(20_000)], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]),
        ({"pattern": "(", "type": "string"}, "a", 1),
        ({"$ref": "#/$defs/absent", "type": "string"}, "a", 1),
        ({"$ref": "#/$defs/n"}, 1, "a"),
    ],
)
def test_what_makes_sense_in_a_schema_is_checked(schema, good, bad):
    whole = {"$schema": DRAFT7, "properties": {"a": schema}, "$defs": {"n": {"type": "integer"}}}
    assert faults({"a": good}, whole) == []
    assert faults({"a": bad}, whole)[0].startswith("$.a")


def test_a_remote_reference_is_not_fetched(provider):
    schema = {"properties": {"a": {"$ref": provider.url + "/schema.json"}}, "required": ["b"]}
    assert faults({"a": 1}, schema) == ["$: 'b' is a required property"]
    assert provider.requests == []


def test_a_loop_of_references_ends():
    assert faults({}, {"allOf": [{"$ref": "#"}, {"$ref": "#"}]}) is None


def test_arguments_as_text():
    assert faults("", {"type": "object"}) == []
    assert faults('{"a": ', {}) == ["the arguments are not JSON"]


@needs_data
def test_real_schemas_miss_exactly_their_required_properties():
    for name in catalog_names():
        for tool in catalog(name):
            schema = tool.get("inputSchema") or tool.get("parameters")
            assert bool(faults({}, schema)) == bool(schema.get("required")), (name, tool["name"])


def test_long_arguments_are_within_the_budget():
    row = {"anyOf": [{"properties": {"kind": {"const": kind}}, "required": ["kind"]} for kind in range(5)]}
    rows = [{"kind": 4}] * 1000 + [{}]
    [fault] = faults({"rows": rows}, {"properties": {"rows": {"items": row}}})
    assert fault.startswith("$.rows[1000]")


@pytest.mark.parametrize(
    ("arguments", "attributes"),
    [
        ({"to": "ann...[truncated by raindrop]"}, {}),
        ({"to": "[email]"}, {names.EDITED: True}),
        ({"to": {"type": "blob"}}, {names.SHED: ["media"]}),
        ('{"to": "an', {names.TOOLS_CAPTURE: "mirrored"}),
    ],
)
def test_arguments_that_were_edited_are_not_faulted(holding, arguments, attributes):
    tool = function("mail", {"properties": {"to": {"enum": ["ann@example.com"]}}})
    edited = call([tool], [("mail", arguments)], attributes=attributes)
    store = holding([edited, call([tool], [("mail", {"to": "bob"})])])
    [made] = store.call(f"{edited.span_id:016x}").tool_calls
    assert (made.checked, made.faults, store.tools().tools[0].invalid_arguments) == (False, [], 1)

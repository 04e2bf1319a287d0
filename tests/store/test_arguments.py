"""Called arguments against the schema that was offered."""

import json

import pytest

from raindrop_playground.store.arguments import faults
from support.data import catalog, catalog_names, needs_data

DRAFT7 = "http://json-schema.org/draft-07/schema#"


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
        ({"pattern": "(", "type": "string"}, "a", 1),
        ({"$ref": "#/$defs/absent", "type": "string"}, "a", 1),
        ({"$ref": "#/$defs/n"}, 1, "a"),
    ],
)
def test_what_makes_sense_in_a_schema_is_checked(schema, good, bad):
    text = json.dumps({"$schema": DRAFT7, "properties": {"a": schema}, "$defs": {"n": {"type": "integer"}}})
    assert faults({"a": good}, text) == []
    assert faults({"a": bad}, text)[0].startswith("$.a")


def test_a_remote_reference_is_not_fetched(provider):
    schema = {"properties": {"a": {"$ref": provider.url + "/schema.json"}}, "required": ["b"]}
    assert faults({"a": 1}, json.dumps(schema)) == ["$: 'b' is a required property"]
    assert provider.requests == []


def test_a_loop_of_references_ends():
    assert faults({}, '{"allOf": [{"$ref": "#"}, {"$ref": "#"}]}') == []


def test_arguments_as_text():
    assert faults("", '{"type": "object"}') == []
    assert faults('{"a": ', "{}") == ["the arguments are not JSON"]


@needs_data
def test_real_schemas_miss_exactly_their_required_properties():
    for name in catalog_names():
        for tool in catalog(name):
            schema = tool.get("inputSchema") or tool.get("parameters")
            assert bool(faults({}, json.dumps(schema))) == bool(schema.get("required")), (name, tool["name"])

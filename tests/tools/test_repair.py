import json
import random

import pytest
from hypothesis import given, settings

from raindrop.tools import TARGETS, check, convert, parse
from support.data import catalog, catalog_names, needs_data
from support.schemas import is_valid, tool_schemas, valid_arguments

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def obj(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def repaired(schema, target, **more):
    result = convert([{"name": "f", "description": "d", "parameters": schema, **more}], target, repair=True)
    assert errors(result.tools, target) == []
    return result, parse(result.tools)[0]


def errors(tools, target):
    return [str(finding) for finding in check(tools, target) if finding.severity == "error"]


def effects(result):
    return [(edit.path, edit.effect) for edit in result.edits]


@needs_data
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", catalog_names())
def test_a_repaired_catalog_has_no_error_and_needs_no_more_repair(name, strict):
    tools = parse([each | ({"strict": True} if strict else {}) for each in catalog(name)])
    for target in TARGETS:
        once = convert(tools, target, repair=True)
        assert errors(once.tools, target) == []
        twice = convert(once.tools, target, repair=True)
        assert (twice.edits, json.dumps(twice.tools)) == ([], json.dumps(once.tools)), target


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(tool_schemas())
def test_arguments_stay_valid_unless_an_edit_narrows(schema):
    before = json.dumps(schema)
    calls = valid_arguments(schema, random.Random(0))
    for target in ("openai", "anthropic"):
        for strict in (False, True):
            result, tool = repaired(schema, target, strict=strict)
            assert convert(result.tools, target, repair=True).edits == []
            for arguments in () if any(edit.effect == "narrows" for edit in result.edits) else calls:
                sent = result.sent_arguments("f", arguments)
                assert is_valid(tool.input_schema, sent)
                if all(edit.effect == "keeps" for edit in result.edits):
                    assert is_valid(schema, result.original_arguments("f", sent))
    assert json.dumps(schema) == before


def test_nothing_is_rewritten_unless_asked():
    tools = [{"name": "f", "parameters": obj(tags={"type": "array"})}]
    result = convert(tools, "openai")
    assert (result.tools[0]["function"], result.edits) == (tools[0], [])


def test_a_renamed_property_is_mapped_back_under_a_renamed_tool():
    schema = obj(["where[id]"], **{"where[id]": TEXT, "where_id": obj(**{"where[id]": TEXT})})
    result = convert([{"name": "a.b", "parameters": schema}], "anthropic", repair=True)
    assert result.tools[0]["input_schema"] == obj(["where_id_2"], where_id_2=TEXT, where_id=obj(**{"where[id]": TEXT}))
    original, sent = (
        {"where[id]": "1", "where_id": {"where[id]": "2"}},
        {"where_id_2": "1", "where_id": {"where[id]": "2"}},
    )
    assert result.original_arguments("a_b", sent) == original
    assert result.sent_arguments("a.b", original) == sent
    assert result.original_arguments("other", sent) == sent


def test_a_strict_tool_says_left_out_with_null():
    shapes = {"oneOf": [obj(["r"], r=NUMBER, note=TEXT), obj(["note"], note={"type": ["string", "null"]})]}
    result, tool = repaired(
        obj(limit={"enum": [1, 2]}, shapes={"type": "array", "items": shapes}), "openai", strict=True
    )
    assert tool.strict
    sent = {"limit": None, "shapes": [{"r": 1, "note": None}, {"note": None}]}
    assert is_valid(tool.input_schema, sent)
    assert result.original_arguments("f", sent) == {"shapes": [{"r": 1}, {"note": None}]}


def test_a_constraint_that_must_go_moves_into_the_description():
    schema = obj(n={"type": "integer", "description": "How many.", "minimum": 1}) | {"additionalProperties": False}
    result, tool = repaired(schema, "anthropic", strict=True)
    assert tool.input_schema["properties"]["n"] == {"type": "integer", "description": "How many. (minimum: 1)"}
    assert effects(result) == [("#/properties/n", "widens")]


@pytest.mark.parametrize(
    "member",
    [{"type": "object"}, {"type": "object", "additionalProperties": TEXT}, {}, {"allOf": [{"$ref": "#/$defs/loop"}]}],
)
def test_strict_gives_way_rather_than_empty_a_parameter(member):
    schema = obj(a=member) | {"$defs": {"loop": obj(next={"allOf": [{"$ref": "#/$defs/loop"}] * 2})}}
    result, tool = repaired(schema, "openai-responses", strict=True)
    assert (tool.strict, tool.input_schema, effects(result)) == (False, schema, [("strict", "keeps")])


def test_a_union_at_the_root_becomes_one_object():
    schema = {"oneOf": [obj(["kind", "id"], kind={"const": "a"}, id=NUMBER), {"$ref": "#/$defs/b"}]}
    result, tool = repaired(schema | {"$defs": {"b": obj(["kind"], kind={"const": "b"})}}, "anthropic")
    assert tool.input_schema["properties"] == {"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "id": NUMBER}
    assert tool.input_schema["required"] == ["kind"]
    assert '"required":["kind","id"]' in tool.input_schema["description"]
    assert effects(result) == [("#", "widens"), ("#", "narrows")]


def test_a_reference_survives_the_renaming_of_what_it_points_to():
    _, tool = repaired(obj(**{"a b": NUMBER, "c": {"$ref": "#/properties/a%20b"}}), "anthropic")
    assert is_valid(tool.input_schema, {"c": 1})
    assert not is_valid(tool.input_schema, {"c": "1"})


def test_older_drafts_and_other_languages_are_respelled():
    schema = {
        "type": "dict",
        "properties": {
            "a": {"type": "float", "minimum": 0, "exclusiveMinimum": True, "required": True},
            "b": {"type": "ArrayList", "items": [TEXT], "additionalItems": False},
            "c": {"type": "any", "description": None},
            "d": {"type": "Date"},
        },
    }
    assert repaired(schema, "anthropic")[1].input_schema == obj(
        ["a"],
        a={"type": "number", "exclusiveMinimum": 0},
        b={"type": "array", "prefixItems": [TEXT], "items": False},
        c={},
        d={"description": '(type: "Date")'},
    )


def test_a_long_description_loses_no_word():
    words = [f"word{number}" for number in range(300)]
    result = convert([{"name": "f", "description": " ".join(words), "parameters": obj()}], "azure", repair=True)
    [tool] = parse(result.tools)
    assert errors(result.tools, "azure") == []
    assert tool.description.split() + tool.input_schema["description"].split() == words


def test_what_concerns_the_whole_list():
    tools = [{"name": f"f{n}", "input_schema": obj(), "strict": True, "defer_loading": True} for n in range(129)]
    result = convert(tools, "anthropic", repair=True)
    assert errors(result.tools, "anthropic") == []
    assert sum("strict" in each for each in result.tools) == 20
    assert errors(convert(tools, "openai", repair=True).tools, "openai") == ["129 tools; openai takes 128 [count]"]

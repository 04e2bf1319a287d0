import copy
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raindrop.tools import diff
from raindrop.tools.comparison import Change, Changed, Move
from raindrop.tools.describing import describe
from raindrop.tools.schemas import walk
from raindrop.tools.words import compare_words
from support.data import catalog, needs_data
from support.schemas import LEAVES, is_valid, tool_schemas, valid_arguments

F = {"name": "f", "inputSchema": {"type": "object"}}
TEXT, NULL = {"type": "string"}, {"type": "null"}


@needs_data
def test_two_releases_of_the_github_server():
    result = diff(catalog("github-v0.27.0"), catalog("github-v1.10.1"))
    assert (len(result.added), len(result.removed), len(result.changed)) == (41, 22, 30)
    narrowed = ["add_issue_comment", "create_issue", "get_commit", "issue_write", "push_files"]
    assert result.classes["breaking"] == result.removed + narrowed
    assert [len(names) for names in result.classes.values()] == [27, 60, 5, 46]


def test_changes_are_found_by_path():
    def tool(**properties):
        return [{"name": "f", "parameters": {"properties": properties, "required": list(properties)}}]

    result = diff(tool(a={"default": 1}, b={}), tool(a={"default": True}, **{"c/d": {}}))
    changes = [
        Change("/inputSchema/properties/a/default", "changed", 1, True, "wording"),
        Change("/inputSchema/properties/b", "removed", before={}),
        Change("/inputSchema/properties/c~1d", "added", after={}),
        Change("/inputSchema/required", "changed", ["a", "b"], ["a", "c/d"]),
    ]
    assert result.changed == [Changed("f", changes)]


def test_shape_key_order_and_cache_markers_are_no_change():
    entry = {"type": "custom", "input_schema": {"b": 1, "a": 2}, "name": "f", "cache_control": {}}
    assert not diff([{"function": {"name": "f", "parameters": {"a": 2, "b": 1}}}], [entry])


def test_only_the_tool_that_moved_is_reordered():
    result = diff([{"name": name} for name in "abcde"], [{"name": name} for name in "exabd"])
    assert (result.added, result.removed, result.reordered) == (["x"], ["c"], ["e"])


def test_repeated_names_and_mcp_metadata_are_not_lost():
    servers = [{"type": "mcp", "server_label": label} for label in "ab"]
    assert diff([*servers, F, F], [servers[1], F]).removed == ["mcp:a", "f#2"]
    result = diff([F], [F | {"title": "T"}])
    assert (result.changed, result.metadata) == (
        [],
        [Changed("f", [Change("/providerOptions/mcp/title", "added", after="T", impact="cosmetic")], "cosmetic")],
    )


def class_of(old, new):
    result = diff([{"name": "f", "parameters": old}], [{"name": "f", "parameters": new}])
    [found] = [impact for impact, names in result.classes.items() if names == ["f"]]
    return found


def obj(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.mark.parametrize(
    ("old", "new", "forward", "backward"),
    [
        (obj(), obj(a=TEXT), "additive", "breaking"),
        (obj(), obj(["a"], a=TEXT), "breaking", "breaking"),
        (obj(["a"], a=TEXT), obj(a=TEXT), "additive", "breaking"),
        (obj("ab", a=TEXT, b=TEXT), obj("ba", a=TEXT, b=TEXT), "cosmetic", "cosmetic"),
        ({"type": "integer"}, {"type": "number"}, "additive", "breaking"),
        ({"enum": [1]}, {"enum": [1, 2]}, "additive", "breaking"),
        ({"enum": [1]}, {"enum": [True]}, "breaking", "breaking"),
        ({"enum": [1]}, {"const": 1}, "cosmetic", "cosmetic"),
        ({"maximum": 5}, {"maximum": 6}, "additive", "breaking"),
        ({"maximum": "5"}, {"maximum": 5}, "breaking", "breaking"),
        ({"pattern": "a"}, {}, "additive", "breaking"),
        ({"pattern": "a"}, {"pattern": "a|b"}, "breaking", "breaking"),
        (TEXT | {"maxLength": 3}, {"anyOf": [TEXT | {"maxLength": 3}, NULL]}, "additive", "breaking"),
        ({"anyOf": [TEXT, NULL]}, {"anyOf": [NULL, TEXT]}, "cosmetic", "cosmetic"),
        ({"oneOf": [TEXT, {"type": "integer"}]}, {"oneOf": [TEXT, {}]}, "breaking", "breaking"),
        ({"not": {"enum": [1]}}, {"not": {"enum": [1, 2]}}, "breaking", "breaking"),
        (obj() | {"additionalProperties": False}, obj(), "additive", "breaking"),
        (obj(description=TEXT), obj(), "breaking", "additive"),
        ({"description": "a", "default": 1}, {"description": "b"}, "wording", "wording"),
        ({"$comment": "a", "x-order": 1}, {"$defs": {"unused": TEXT}}, "cosmetic", "cosmetic"),
        ({"unheardOf": 1}, {}, "breaking", "breaking"),
    ],
)
def test_each_change_is_classed(old, new, forward, backward):
    assert (class_of(obj(p=old), obj(p=new)), class_of(obj(p=new), obj(p=old))) == (forward, backward)


def test_tools_and_their_results_are_classed():
    old = [{"name": name, "inputSchema": obj(), "outputSchema": obj("a", a=TEXT)} for name in "abcde"]
    new = [old[4], old[1] | {"description": "d"}, old[2] | {"outputSchema": obj()}, old[3], F]
    assert diff(old, new).classes == {"breaking": ["a", "c"], "additive": ["f"], "wording": ["b"], "cosmetic": ["e"]}
    assert diff(old, new).moves == [Move("e", 4, 0)]


@st.composite
def edited_schemas(draw):
    old = draw(tool_schemas())
    new = copy.deepcopy(old)
    for _ in range(draw(st.integers(1, 2))):
        node = draw(st.sampled_from(walk(new))).node
        other = copy.deepcopy(draw(st.sampled_from(LEAVES[:-2])))
        key = draw(st.sampled_from([*node, "description"]))
        match draw(st.integers(0, 3)), node.get(key):
            case (0, _) if key != "$defs":
                node.pop(key, None)
            case 1, list(members) if members:
                node[key] = draw(st.sampled_from([members[1:] or members, members[::-1]]))
            case 1, dict() if key == "properties":
                node[key][draw(st.sampled_from(["a", "b", "new"]))] = other
            case 2, _ if node is not new:
                node["anyOf"] = [{key: node.pop(key) for key in list(node)}, other]
            case _:
                node.update(other)
    return (old, new) if draw(st.booleans()) else (new, old)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(edited_schemas())
def test_arguments_stay_valid_under_any_change_that_is_not_breaking(pair):
    old, new = pair
    if not diff([{"name": "f", "parameters": old}], [{"name": "f", "parameters": new}]).classes["breaking"]:
        for arguments in valid_arguments(old, random.Random(0), tries=30):
            assert is_valid(new, arguments)


@settings(derandomize=True, database=None, max_examples=100)
@given(st.text("ab .\n", max_size=20), st.text("ab .\n", max_size=20))
def test_runs_of_words_join_to_both_texts(before, after):
    runs = compare_words(before, after)
    assert "".join(run.text for run in runs if run.kind != "added") == before
    assert "".join(run.text for run in runs if run.kind != "removed") == after


def test_a_new_order_of_keys_is_told_but_is_no_change():
    result = diff(
        [{"name": "f", "parameters": obj(a=TEXT, b=TEXT)}], [{"name": "f", "parameters": obj(b=TEXT, a=TEXT)}]
    )
    assert (bool(result), result.key_order) == (False, ["f"])


def test_mcp_metadata_is_folded_unless_it_breaks():
    old = {"name": "find", "description": "Finds", "inputSchema": {"type": "object"}}
    new = old | {"description": "Seeks", "title": "Find", "outputSchema": {"type": "object"}}
    assert list(describe(diff([old], [new])))[:3] == [
        "~ find",
        '    wording   changed /description: "Finds" -> "Seeks"',
        "0 added, 0 removed, 1 changed, 0 reordered; MCP metadata differs in 1 (see --full)",
    ]
    assert [line.split()[0] for line in describe(diff([new], [old]))][:4] == ["~", "wording", "breaking", "0"]

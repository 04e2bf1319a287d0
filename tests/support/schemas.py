"""Hypothesis strategies for tool schemas, and for arguments that use only what a schema declares."""

from hypothesis import strategies as st
from jsonschema import Draft202012Validator

NAMES = st.sampled_from(["a", "b", "c", "a b", "a_b", "$top", "type"])
LEAVES = [
    {"type": "string"},
    {"type": "string", "minLength": 2, "format": "uri"},
    {"type": "string", "pattern": "^(?!x)"},
    {"type": "string", "enum": ["x", "yy"]},
    {"type": "integer", "minimum": 1},
    {"type": "number", "maximum": 2},
    {"type": ["integer", "null"]},
    {"enum": [1, "x", None]},
    {"const": "x"},
    {"$ref": "#/$defs/item"},
    {"$ref": "#/$defs/item", "description": "An item"},
]
ITEM = {"type": "object", "properties": {"a": {"type": "integer"}}, "additionalProperties": False}
SCALARS = ["", "x", "yy", 0, 1, 3, 1.5, None]


@st.composite
def objects(draw, members):
    properties = draw(st.dictionaries(NAMES, members, min_size=1, max_size=3))
    required = [name for name in properties if draw(st.booleans())]
    closed = {"additionalProperties": False} if draw(st.integers(0, 4)) else {}
    return {"type": "object", "properties": properties, "required": required} | closed


def _compound(members):
    branches = st.lists(members, min_size=1, max_size=2)
    return st.one_of(
        objects(members),
        st.builds(lambda items: {"type": "array", "items": items, "uniqueItems": True}, members),
        st.builds(lambda key, each: {key: each}, st.sampled_from(["anyOf", "oneOf", "allOf"]), branches),
    )


MEMBERS = st.recursive(st.sampled_from(LEAVES), _compound, max_leaves=4)


@st.composite
def tool_schemas(draw):
    root = draw(objects(MEMBERS))
    if draw(st.integers(0, 4)) == 4:
        keyword = draw(st.sampled_from(["anyOf", "oneOf", "allOf"]))
        root = {"type": "object", keyword: [root, draw(objects(MEMBERS))]}
    return root | {"$defs": {"item": ITEM}}


def is_valid(schema, value):
    return Draft202012Validator(schema).is_valid(value)


def valid_arguments(schema, random, tries=12):
    guesses = (_guess(schema, schema, random) for _ in range(tries))
    return [guess for guess in guesses if is_valid(schema, guess)]


def _guess(root, node, random):
    if "$ref" in node:
        return _guess(root, root["$defs"]["item"], random)
    if branches := node.get("anyOf") or node.get("oneOf") or node.get("allOf"):
        return _guess(root, random.choice(branches), random)
    if "properties" in node:
        names = [name for name in node["properties"] if name in node.get("required", ()) or random.random() < 0.6]
        return {name: _guess(root, node["properties"][name], random) for name in names}
    if "items" in node:
        return [_guess(root, node["items"], random) for _ in range(random.randint(0, 2))]
    return random.choice([value for value in SCALARS if is_valid(node, value)] or SCALARS)

"""The quick reader of plain functions gives exactly what the dialect gives."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raindrop.formats.plain import read_plain
from raindrop.tools.dialects import dialect
from raindrop.tools.model import ToolList
from support.data import catalog, catalog_names, needs_data

SHAPES = {
    "openai": lambda about, schema: {"type": "function", "function": {**about, "parameters": schema}},
    "openai-responses": lambda about, schema: {"type": "function", **about, "parameters": schema},
    "anthropic": lambda about, schema: {**about, "input_schema": schema, "cache_control": {"type": "ephemeral"}},
    "bedrock": lambda about, schema: {"toolSpec": {**about, "inputSchema": {"json": schema}}},
    "gemini": lambda about, schema: {"functionDeclarations": [{**about, "parameters_json_schema": schema}]},
}
STYLES = [{}, {"indent": 1}, {"ensure_ascii": False, "separators": (",", ":")}]

leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6)
abouts = st.fixed_dictionaries(
    {"name": st.text()},
    optional={"description": st.none() | st.text(), "strict": st.none() | st.booleans(), "api_key": st.text()},
)


def both(name, entries, style):
    return read_plain(name, json.dumps(entries, **style).encode()), ToolList(dialect(name).read_tools(entries))


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.sampled_from(list(SHAPES)), st.lists(st.tuples(abouts, values), max_size=2), st.sampled_from(STYLES))
def test_it_agrees_with_the_dialect_or_declines(name, declared, style):
    quick, general = both(name, [SHAPES[name](*each) for each in declared], style)
    if quick:
        assert (quick.documents, quick.digest, quick.tools) == (general.documents, general.digest, general.tools)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("style", STYLES)
def test_the_digest_does_not_depend_on_how_the_list_was_serialised(name, style):
    schema = {"title": "caf\u00e9 \u2028 \U0001f600\n", "minimum": 1e-07, "multipleOf": 1e-05, "maximum": 1e22}
    quick, general = both(name, [SHAPES[name]({"name": "f", "description": "a\nb"}, schema)], style)
    assert quick.documents == general.documents


@needs_data
@pytest.mark.parametrize("name", SHAPES)
def test_real_catalogs_take_the_quick_way(name):
    for tools in map(catalog, catalog_names()):
        entries = [SHAPES[name]({"name": t["name"], "description": t["description"]}, t["inputSchema"]) for t in tools]
        quick, general = both(name, entries, {})
        assert quick.documents == general.documents

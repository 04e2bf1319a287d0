"""Every rule, with the targets that have it and where it comes from. No provider was called to write this.

A documented refusal is an error. One that is reported but doubtful is a warning, and so is one that only some of a
target's models have, until the model is known. Repairs are tried in the order of these tables.
"""

from raindrop.tools.rules import list_faults as lists
from raindrop.tools.rules import metaschema, repairs, strict_repairs
from raindrop.tools.rules import tool_faults as faults
from raindrop.tools.rules.model import Offer, Rule, Subject
from raindrop.tools.schemas import COMBINATORS
from raindrop.tools.targets import TARGETS


def _all_but(*names: str) -> tuple[str, ...]:
    return tuple(name for name in TARGETS if name not in names and name != "canonical")


_ALL = _all_but()
_OPENAI_CHAT = ("openai", "openai-functions", "azure")
_OPENAI = (*_OPENAI_CHAT, "openai-responses")
_OPENAI_STRICT = ("openai", "azure", "openai-responses")
_ANTHROPIC, _BEDROCK = ("anthropic",), ("bedrock",)
_GEMINI = ("gemini", "vertex")
_NEED_SCHEMA = tuple(name for name, target in TARGETS.items() if target.needs_schema)

_CLAUDE = "claude|anthropic"
_CLAUDE_5_6 = r"(opus|sonnet)-5[-.]6[^@]*$"  # an id with @ is Vertex's, where the higher limits are not known to hold
_OTHER_CLAUDE = f"^(?!.*{_CLAUDE_5_6})"

_SDK = "the provider's SDK and API reference"
_JSON_SCHEMA = "the JSON Schema 2020-12 metaschema"
_OPENAI_ERROR = "OpenAI's error text"
_ANTHROPIC_ERROR = "Anthropic's error text"
_OPENAI_GUIDE = "OpenAI's Structured Outputs guide"
_OPENAI_PROFILE = "pydantic-ai, profiles/openai.py"
_ANTHROPIC_GUIDE = "Anthropic's structured outputs guide"
_ANTHROPIC_LIMITS = "pydantic-ai, models/_anthropic_schema_limits.py"
_XAI_GUIDE = "xAI's function calling guide"

_claude_keys = faults.property_keys(f"[{faults.PROPERTY_CHARACTERS}]{{1,{faults.PROPERTY_LENGTH}}}")
_root_combinator = faults.at_root(*COMBINATORS)
_in_gemini = faults.in_gemini_parameters

TOOL_RULES: tuple[Rule[Subject], ...] = (
    Rule("name", _ALL, faults.bad_name, _SDK),
    Rule("description", ("perplexity",), faults.no_description, _SDK),
    Rule("description", ("xai",), faults.no_description, _XAI_GUIDE, severity="warning"),
    Rule("description", _BEDROCK, faults.empty_description, "botocore's model of Converse"),
    Rule("description", ("azure",), faults.long_description, "Azure's documentation", repairs.shorten_description),
    # Is it JSON Schema?
    Rule("schema-type", _ALL, metaschema.malformed, _JSON_SCHEMA, repairs.make_valid),
    Rule("schema-draft", _ANTHROPIC, metaschema.outside_2020_12, _ANTHROPIC_ERROR, repairs.make_valid),
    Rule(
        "schema-draft", _BEDROCK, metaschema.outside_2020_12, _ANTHROPIC_ERROR, repairs.make_valid, "warning", _CLAUDE
    ),
    Rule(
        "schema-draft", _all_but("anthropic", "bedrock"), metaschema.outside_2020_12, _JSON_SCHEMA, severity="warning"
    ),
    # The root.
    Rule("schema-root", _NEED_SCHEMA, faults.no_schema, _SDK, repairs.make_root_object),
    Rule("schema-root", ("xai",), faults.no_schema, _XAI_GUIDE, severity="warning"),
    Rule("schema-root", _all_but("xai"), faults.root_not_object, _SDK, repairs.make_root_object),
    Rule("schema-root", ("xai",), faults.root_not_objects, _XAI_GUIDE, repairs.make_root_object),
    Rule("schema-root", _OPENAI, _root_combinator, _OPENAI_ERROR, repairs.flatten_root),
    Rule("schema-root", _OPENAI, faults.at_root("enum", "const", "not"), _OPENAI_ERROR, repairs.to_description),
    Rule("schema-root", _ANTHROPIC, _root_combinator, _ANTHROPIC_ERROR, repairs.flatten_root),
    Rule("schema-root", _BEDROCK, _root_combinator, "trycua/cua#3303", repairs.flatten_root, "warning", _CLAUDE),
    Rule(
        "schema-root",
        _OPENAI,
        faults.root_without_properties,
        "openai/openai-agents-python#454",
        repairs.add_properties,
    ),
    # Inside the schema.
    Rule("array-items", _OPENAI, faults.array_without_items, "campfirein/byterover-cli#42", repairs.add_items),
    Rule("property-name", _ANTHROPIC, _claude_keys, "anthropics/claude-code#79418", repairs.rename_property),
    Rule("property-name", _BEDROCK, _claude_keys, _ANTHROPIC_ERROR, repairs.rename_property, models=_CLAUDE),
    Rule("property-name", _GEMINI, faults.property_keys("[A-Za-z0-9_]{1,64}"), _SDK, severity="warning"),
    Rule("required", ("groq",), faults.required_without_properties, "usestrix/strix#1204", repairs.declare_required),
    Rule(
        "keyword",
        ("xai",),
        faults.uses("minLength", "maxLength", "minItems", "maxItems"),
        "openclaw/openclaw#32080",
        severity="warning",
    ),
    Rule("keyword", ("xai",), faults.closed_parameter_named_properties, "vercel/ai#15283", severity="warning"),
    Rule("keyword", _GEMINI, faults.many_items, "googleapis/python-genai#2170", severity="warning"),
    # These need no repair, since a conversion writes `parametersJsonSchema`.
    Rule("keyword", _GEMINI, _in_gemini(faults.unknown_gemini_field), "zed-industries/zed#45552"),
    Rule("array-items", _GEMINI, _in_gemini(faults.array_without_items), "cline/cline#7339"),
    Rule("required", _GEMINI, _in_gemini(faults.required_but_undefined), "iBUHub/AIStudioToAPI#154"),
    Rule("enum", _GEMINI, _in_gemini(faults.enum_not_of_text), "decolua/9router#359"),
    Rule("empty-object", _GEMINI, _in_gemini(faults.empty_object), "agno-agi/agno#2112", severity="warning"),
)

# DeepSeek's strict mode copies OpenAI's, but only the heart of the subset is known to hold there.
_LIKE_OPENAI = (*_OPENAI_STRICT, "deepseek")
_LIKE_ANTHROPIC = ("anthropic", "bedrock")
_conditions = faults.uses("not", "if", "then", "else", "dependentRequired", "dependentSchemas")
_collection_keywords = faults.uses(
    "propertyNames",
    "minProperties",
    "maxProperties",
    "unevaluatedProperties",
    "unevaluatedItems",
    "contains",
    "minContains",
    "maxContains",
    "uniqueItems",
)
_bounds = faults.uses(
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "maxItems"
)
_openai_formats = faults.format_outside(*faults.OPENAI_FORMATS)
_anthropic_formats = faults.format_outside("uri", *faults.OPENAI_FORMATS)

# The rules for tools that are marked strict. A tool that one of them cannot repair stops being strict.
STRICT_RULES: tuple[Rule[Subject], ...] = (
    Rule("strict", _ALL, faults.no_strict_mode, _SDK),
    Rule("strict", _OPENAI_STRICT + _LIKE_ANTHROPIC, faults.broken_reference, _SDK),
    Rule("strict", _OPENAI_STRICT, faults.unusual_reference, _OPENAI_PROFILE, repairs.refer_to_definitions),
    Rule("strict", _OPENAI_STRICT, faults.uses("patternProperties"), _OPENAI_PROFILE),
    Rule("strict", _LIKE_OPENAI, _conditions, _OPENAI_GUIDE, repairs.to_description),
    Rule("strict", _LIKE_ANTHROPIC, faults.uses("not"), _ANTHROPIC_GUIDE, repairs.to_description),
    Rule("strict", _LIKE_OPENAI + _LIKE_ANTHROPIC, faults.uses("oneOf"), _SDK, strict_repairs.to_any_of),
    Rule("strict", _OPENAI_STRICT, faults.uses("allOf"), _OPENAI_GUIDE, repairs.merge),
    Rule("strict", _OPENAI_STRICT, _collection_keywords, _OPENAI_PROFILE, repairs.to_description),
    Rule("strict", _OPENAI_STRICT, _openai_formats, _OPENAI_GUIDE, repairs.to_description),
    Rule("strict", _OPENAI_STRICT, faults.lookaround, _OPENAI_PROFILE, repairs.to_description),
    Rule("strict", ("azure",), faults.uses("minLength", "maxLength"), _OPENAI_PROFILE, severity="warning"),
    Rule("strict", _OPENAI_STRICT, faults.beside_reference, _OPENAI_PROFILE, strict_repairs.isolate_reference),
    Rule("strict", _OPENAI_STRICT, faults.untyped, _OPENAI_PROFILE, strict_repairs.add_type),
    Rule("strict", _LIKE_ANTHROPIC, _bounds, _ANTHROPIC_GUIDE, repairs.to_description),
    Rule("strict", _LIKE_ANTHROPIC, faults.several_items_required, _ANTHROPIC_GUIDE, repairs.to_description),
    Rule("strict", _LIKE_ANTHROPIC, _anthropic_formats, _ANTHROPIC_GUIDE, repairs.to_description),
    Rule("strict", _LIKE_ANTHROPIC, faults.compound_values, _ANTHROPIC_GUIDE),
    Rule("strict", _LIKE_ANTHROPIC, faults.beside_union, _ANTHROPIC_GUIDE),
    Rule("strict", _LIKE_ANTHROPIC, faults.recursive_definition, _ANTHROPIC_GUIDE),
    Rule("strict", _LIKE_OPENAI + _LIKE_ANTHROPIC, faults.open_object, _SDK, strict_repairs.close_object),
    Rule("strict", _OPENAI_STRICT, faults.too_large_for_openai, _OPENAI_GUIDE),
    # This comes last, because it marks parts of the schema that no later repair may copy.
    Rule("strict", _LIKE_OPENAI, faults.optional_properties, _OPENAI_GUIDE, strict_repairs.require_all),
)

_strict_tools = lists.StrictTotal("strict tools", 20)
_optional = lists.StrictTotal("optional parameters in strict schemas", 24, lists.optional_parameters)
_unions = lists.StrictTotal("parameters with a union type in strict schemas", 16, lists.union_parameters)

LIST_RULES: tuple[Rule[Offer], ...] = (
    Rule("duplicate", tuple(TARGETS), lists.duplicates, _SDK),
    Rule("provider", _ALL, lists.foreign_tools, _SDK),
    Rule("count", _OPENAI_CHAT, lists.more_than(128), "zed-industries/zed#32946"),
    Rule("count", ("groq",), lists.more_than(128), _SDK),
    Rule("count", ("xai",), lists.more_than(200), _XAI_GUIDE),
    Rule("count", (*_GEMINI, "gemini-interactions"), lists.more_than(512), _SDK),
    Rule("count", ("vertex",), lists.more_than(128), "Vertex's function calling reference", severity="warning"),
    Rule("count", _ANTHROPIC, _strict_tools, _ANTHROPIC_LIMITS, models=_OTHER_CLAUDE),
    Rule("count", _ANTHROPIC, lists.StrictTotal("strict tools", 256), _ANTHROPIC_LIMITS, models=_CLAUDE_5_6),
    Rule("count", _BEDROCK, _strict_tools, _ANTHROPIC_LIMITS, severity="warning", models=_CLAUDE),
    Rule("strict", _ANTHROPIC, _optional, _ANTHROPIC_LIMITS, models=_OTHER_CLAUDE),
    Rule("strict", _ANTHROPIC, _unions, _ANTHROPIC_LIMITS, models=_OTHER_CLAUDE),
    Rule("strict", _BEDROCK, _optional, _ANTHROPIC_LIMITS, severity="warning", models=_CLAUDE),
    Rule("strict", _BEDROCK, _unions, _ANTHROPIC_LIMITS, severity="warning", models=_CLAUDE),
    Rule("strict", ("cohere",), lists.outside_cohere_strict, "Cohere's tool use guide"),
    Rule("deferred", _ANTHROPIC, lists.all_deferred, "Anthropic's tool search guide"),
    # The conversation, or a search tool of the program's own, can also load a deferred tool.
    Rule(
        "deferred",
        ("anthropic", "openai-responses", "gemini-interactions"),
        lists.deferred_without_search,
        _SDK,
        severity="warning",
    ),
    Rule("choice", _ALL, lists.bad_choice, _SDK),
)

"""The tool list again, where other back ends look for it."""

from raindrop.formats.memory import remembered, weight
from raindrop.providers import PROVIDERS
from raindrop.records import attributes as names
from raindrop.tools import convert, parse_choice
from raindrop.tools.jsonio import Json, dumps, loads, present
from raindrop.tools.model import ToolList

# OpenInference keeps each tool in the provider's own shape, which its playground sends back to that provider.
_SHAPES = {"openai-responses": "openai-responses", "anthropic": "anthropic", "bedrock-converse": "bedrock"}
_RENAMED = {"llm.model_name": names.REQUEST_MODEL, "user.id": names.USER, "session.id": names.CONVERSATION}
_CACHE_BYTES = 16 << 20


def _entry_size(result: object, tools: ToolList, *others: str) -> int:
    """An entry holds its list, and another spelling of it."""
    return weight(tools) + 2 * tools.size


def conventional(conventions: frozenset[str], attributes: Json, tools: ToolList | None) -> Json:
    added: Json = {}
    if "otel" in conventions and tools is not None:
        added["gen_ai.tool.definitions"] = _definitions(tools)
    if "openinference" in conventions:
        shape = _SHAPES.get(attributes.get(names.FORMAT, ""), "openai")
        if tools is not None:
            added.update(_schemas(tools, shape))
        prefix = "gen_ai.request."
        parameters = {name.removeprefix(prefix): value for name, value in attributes.items() if name.startswith(prefix)}
        if tools is not None and names.TOOL_CHOICE in attributes:
            parameters.update(_choice(tools, shape, attributes[names.TOOL_CHOICE]))
        added["llm.invocation_parameters"] = dumps(parameters)
        provider = PROVIDERS.get(attributes[names.PROVIDER])
        added["llm.provider"] = (provider and provider.openinference) or attributes[names.PROVIDER]
        added["openinference.span.kind"] = "LLM"
        added.update({theirs: attributes[ours] for theirs, ours in _RENAMED.items() if ours in attributes})
    return added


@remembered(_CACHE_BYTES, _entry_size)
def _definitions(tools: ToolList) -> str:
    definitions = [
        present(type=tool.id or tool.type, name=tool.name, description=tool.description, parameters=tool.input_schema)
        for tool in tools.tools
    ]
    return dumps(definitions)


@remembered(_CACHE_BYTES, _entry_size)
def _schemas(tools: ToolList, shape: str) -> Json:
    """A tool that the shape would drop or rename keeps its canonical document."""
    documents = []
    for tool in tools.tools:
        converted = convert([tool], to=shape)
        documents.append(dumps(converted.tools[0]) if converted.tools and not converted.renamed else tool.to_json())
    return {f"llm.tools.{index}.tool.json_schema": document for index, document in enumerate(documents)}


@remembered(_CACHE_BYTES, _entry_size)
def _choice(tools: ToolList, shape: str, choice: str) -> Json:
    converted = convert(tools.tools, to=shape, choice=parse_choice(loads(choice))).choice
    if converted is None:
        return {}
    return {"toolConfig": {"toolChoice": converted}} if shape == "bedrock" else {"tool_choice": converted}

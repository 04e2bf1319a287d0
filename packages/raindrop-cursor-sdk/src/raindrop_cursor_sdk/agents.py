"""What an agent's options say of its tools. The bridge keeps them only from one create or resume to the next."""

from collections import OrderedDict
from dataclasses import dataclass

from raindrop.capture.models import Offered, Tool, ToolList, Unknown
from raindrop.tools.jsonio import Json, encode, loads

MAX_AGENTS = 1_000  # A program need not close its agents. The list of one that is forgotten is unknown.

_NOT_SEEN = Unknown("agent.config_not_seen")
_DEFAULT_TOOLS = Unknown("cursor.default_tools")


@dataclass
class Definition:
    name: str = "agent"
    model: str | None = None
    tools: Offered = _NOT_SEEN
    source: str | None = None

    def use_model(self, selection: Json | None) -> None:
        """A model that is chosen for one message stays in force."""
        self.model = (selection or {}).get("id") or self.model


_definitions: OrderedDict[str, Definition] = OrderedDict()


def define(agent_id: str, options: Json, model: Json | None) -> None:
    forget(agent_id)  # If these options cannot be read, the earlier ones must not stand.
    definition = Definition(options.get("name") or "agent")
    definition.use_model(model or options.get("model"))
    definition.tools, definition.source = _catalog(options)
    _definitions[agent_id] = definition
    if len(_definitions) > MAX_AGENTS:
        _definitions.popitem(last=False)


def definition_of(agent_id: str) -> Definition:
    return _definitions.get(agent_id) or Definition()


def forget(agent_id: str) -> None:
    _definitions.pop(agent_id, None)


def _catalog(options: Json) -> tuple[Offered, str | None]:
    """A denial wins. Custom tools reach the model through the built-in tool `mcp`, and so go with that."""
    denied = set(options.get("disallowedTools") or ())
    # The copy keeps a later edit of the program's schemas out of the record.
    declared = loads(encode((options.get("local") or {}).get("customTools") or {}))
    custom = [
        Tool(type="function", name=name, description=tool.get("description"), input_schema=tool.get("inputSchema"))
        for name, tool in declared.items()
    ]
    if options.get("tools") is None:
        return (ToolList(custom), "cursor.custom_tools") if custom and "mcp" not in denied else (_DEFAULT_TOOLS, None)
    names = [name for name in options["tools"].get("names") or () if name not in denied]
    built_in = [Tool(type="provider-defined", id=name, name=name, provider="cursor") for name in names]
    return ToolList(built_in + custom if "mcp" in names else built_in), "cursor.tools"

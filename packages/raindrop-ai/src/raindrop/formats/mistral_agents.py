"""Mistral's agent completions: Chat Completions with an agent in place of a model."""

from raindrop.formats.model import Request
from raindrop.formats.openai_chat import OpenAIChat
from raindrop.tools.jsonio import Json
from raindrop.tools.model import NO_TOOLS, ToolList, Unknown


class MistralAgents(OpenAIChat):
    name = "mistral-agents"

    def read_other_tools(self, request: Request, fields: Json) -> None:
        """The agent's own tools are on the server, so a request's list may be only a part of the model's."""
        super().read_other_tools(request, fields)
        if request.tools == NO_TOOLS:
            request.tools = Unknown("mistral.agent")
        elif isinstance(request.tools, ToolList):
            request.source = "mistral.request.tools"


FORMAT = MistralAgents()

"""Each provider's way of writing tools and a tool choice."""

from raindrop.tools.dialects.anthropic import Anthropic
from raindrop.tools.dialects.base import Dialect
from raindrop.tools.dialects.bedrock import Bedrock
from raindrop.tools.dialects.cohere import Cohere, CohereV1
from raindrop.tools.dialects.gemini import Gemini, GeminiInteractions
from raindrop.tools.dialects.neutral import Canonical, DockerRegistry, Mcp
from raindrop.tools.dialects.openai import Chat, Functions, Mistral, Responses
from raindrop.tools.model import ToolError

__all__ = ["DIALECTS", "Dialect", "dialect"]

DIALECTS: dict[str, Dialect] = {
    "canonical": Canonical(),
    "mcp": Mcp(),
    "docker": DockerRegistry(),
    "openai": Chat(),
    "azure": Chat(),
    "ollama": Chat(),
    "perplexity": Chat(),
    "deepseek": Chat(),
    "xai": Chat(),
    "groq": Chat(),
    "compatible": Chat(),
    "openai-responses": Responses(),
    "openai-functions": Functions(),
    "anthropic": Anthropic(),
    "bedrock": Bedrock(),
    "gemini": Gemini(),
    "vertex": Gemini(),
    "gemini-interactions": GeminiInteractions(),
    "cohere": Cohere(),
    "cohere-v1": CohereV1(),
    "mistral": Mistral(),
}


def dialect(name: str) -> Dialect:
    if name not in DIALECTS:
        raise ToolError(f"unknown format {name!r}; choose from {', '.join(sorted(DIALECTS))}")
    return DIALECTS[name]
